"""Problems that are solved as other problems."""
