"""The ownership check from end to end: load a suspect, render or locate it, test it. It imports no nerfstudio."""
