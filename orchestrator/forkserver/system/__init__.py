"""What differs between Linux and macOS. `processes` offers the functions of one module, so both must have them."""
