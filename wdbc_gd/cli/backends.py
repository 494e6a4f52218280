"""`wdbc-gd backends`."""

from .console import JsonOption, print_json, print_table


def backends(json: JsonOption = False) -> None:
    """List the backends that work on this machine, and why the rest do not."""
    from wdbc_kernels.selector import backend_problems, get_backend

    problems = backend_problems()
    details = {name: problem or get_backend(name).describe() for name, problem in problems.items()}
    if json:
        print_json(
            [
                {"name": name, "available": not problems[name], "detail": detail}
                for name, detail in details.items()
            ]
        )
    else:
        rows = [[name, "no" if problems[name] else "yes", text] for name, text in details.items()]
        print_table(["backend", "works", "detail"], rows, text_columns=3)
