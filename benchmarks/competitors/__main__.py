"""Create the environments of the competitors that cannot be installed with fastboot."""

import argparse

from benchmarks.competitors.environments import REQUIREMENTS, create_environment


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.competitors", description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(REQUIREMENTS), help="default: all")
    parser.add_argument("--python", default="python3.14", help="default: %(default)s")
    options = parser.parse_args()
    for name in options.names or REQUIREMENTS:
        print(f"Creating the environment for {name}", flush=True)
        create_environment(name, options.python)


if __name__ == "__main__":
    main()
