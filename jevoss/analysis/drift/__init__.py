"""`drift`: whether traffic or its answers changed between two logs, or over the periods of one."""
