"""Read mesh files and ZIP archives of them into validated triangle meshes."""
