"""Turn saved results into Markdown tables (on stdout) and the README's chart.

python benchmarks/publish.py RESULTS.json... [--chart docs/images/passes.svg --kind speed_ups]
"""

import argparse
from pathlib import Path

from wdbc_gd.bench.report import charts
from wdbc_gd.bench.report.markdown import markdown
from wdbc_gd.bench.report.tables import tables
from wdbc_gd.bench.results import Results, load_results
from wdbc_gd.io.atomic import replacing


def provenance(results: Results) -> str:
    libraries = ", ".join(f"{name} {version}" for name, version in results.libraries.items())
    return f"`{results.command}` on {results.machine}, with {libraries}.\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path, help="a .svg or .png file, from the first results")
    parser.add_argument("--kind", choices=["bandwidth", "speed_ups"], default="bandwidth")
    options = parser.parse_args()
    try:
        runs = [load_results(path) for path in options.results]
        if options.chart:
            with charts.style(), replacing(options.chart) as draft:
                figure = getattr(charts, options.kind)({"": runs[0]})
                if figure is None:
                    raise ValueError(f"{options.results[0]} has no cases for {options.kind}")
                figure.savefig(draft, dpi=150, metadata={"Date": None})
    except (OSError, ValueError) as error:
        parser.error(str(error))
    for results in runs:
        print(provenance(results), *map(markdown, tables(results)), sep="\n")


if __name__ == "__main__":
    main()
