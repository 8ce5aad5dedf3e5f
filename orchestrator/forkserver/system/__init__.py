"""What differs between Linux and macOS. Both modules have the same functions, and `processes` offers those of one."""
