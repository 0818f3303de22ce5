"""File discovery, image naming and reading, shared by all array file formats."""
