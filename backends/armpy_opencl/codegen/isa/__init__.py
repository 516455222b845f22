"""One module for each instruction set. Each subclasses `Target` and has a row in `targets`."""
