"""The entry point of the command `klados`."""

import sys


def main() -> None:
    try:
        from klados._cli.app import main

        main()
    except ModuleNotFoundError as error:
        sys.exit(f"klados: the command needs {error.name}. Install klados with its 'cli' extra.")


if __name__ == "__main__":
    main()
