"""Plain values and pure rules, shared by both sides. No I/O and no clock."""
