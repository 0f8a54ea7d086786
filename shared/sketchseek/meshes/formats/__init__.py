"""One parser per mesh format, from bytes to `Triangles`. `meshes.registry` maps extensions to these parsers.

STL, OBJ, OFF, PLY and 3MF have their own parsers, because the available libraries silently misread common files of
each format.
"""
