"""What a method steps with: the Hessian in some form, or a cheap inverse of it."""
