"""Generators of mesh files with the quirks of real exporters, and of invalid files with mesh extensions."""

import base64
import io
import json
import re
import struct
import zipfile

import numpy as np
import trimesh
from trimesh.transformations import rotation_matrix, transform_points, translation_matrix

BOX = trimesh.creation.box([2, 3, 6])
NODE_TRANSFORM = translation_matrix([3, -1, 2]) @ rotation_matrix(0.7, [1, 2, 3]) @ np.diag([2.0, 2, 2, 1])
GLTF_COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123}


def make_valid_files(vertices, faces) -> dict[str, bytes]:
    """Return, by file name, each variant of a mesh from which the reader must recover that mesh.

    The mesh must be clean, have Y up, and have at least a few hundred faces. A file without a mesh extension is an
    external resource, or a ZIP archive of one model.
    """
    vertices = np.asarray(vertices, float)
    faces = np.asarray(faces)
    size = np.linalg.norm(np.ptp(vertices, axis=0))
    center = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    bottom_center = [center[0], vertices[:, 1].min(), center[2]]
    first_half, second_half = faces[: len(faces) // 2], faces[len(faces) // 2 :]
    soup = vertices[faces].reshape(-1, 3)
    concave_polygons = make_concave_polygons(vertices, faces)
    binary_stl = make_binary_stl(vertices, faces)
    obj = make_obj(vertices, faces)
    scene = make_trimesh(vertices, faces).scene()
    gltf_files = {
        "with a buffer.gltf" if name.endswith("gltf") else name: data
        for name, data in trimesh.exchange.gltf.export_gltf(scene, merge_buffers=True).items()
    }
    base = trimesh.creation.cylinder(1.2 * size, 0.1 * size, 12, transform=rotation_matrix(np.pi / 2, [1, 0, 0]))
    ring = trimesh.creation.torus(0.12 * size, 0.04 * size, 16, 8)

    def append_mesh(mesh, offset):
        return np.vstack([vertices, mesh.vertices + offset]), np.vstack([faces, mesh.faces + len(vertices)])

    def append_spikes(*tips):
        spike_faces = [[*faces[index, :2], len(vertices) + index] for index in range(len(tips))]
        return np.vstack([vertices, tips]), np.vstack([faces, spike_faces])

    return {
        "zero count.stl": replace_stl_count(binary_stl, 0),
        "low count.stl": replace_stl_count(binary_stl, len(faces) // 2),
        "maximum count.stl": replace_stl_count(binary_stl, 2**32 - 1),
        "trailing bytes.stl": binary_stl + b"Exported by a slicer\n" * 9,
        "padded.stl": binary_stl + bytes(1000),
        "utf-16.obj": obj.decode().encode("utf-16"),
        "solid header.stl": b"solid facet normal vertex\n".ljust(80) + binary_stl[80:],
        "several solids.stl": make_text_stl(vertices, first_half, "vertex 1") + make_text_stl(vertices, second_half),
        "UPPER CASE.STL": make_text_stl(vertices, faces).upper(),
        "crlf.stl": make_text_stl(vertices, faces).replace(b"\n", b"\r\n"),
        "negative indices.obj": "".join(
            format_lines("v", triangle) + "f -3 -2 -1\n" for triangle in vertices[faces]
        ).encode(),
        "concave.obj": make_obj(*concave_polygons),
        "no material.obj": b"mtllib absent.mtl\nusemtl steel\nvt 0 0\nvn 0 1 0\n" + make_obj(vertices, faces, "{}/1/1"),
        "latin-1.obj": "# Größe: 2 m², café\no Stühle\n".encode("latin-1") + obj,
        "joined counts.off": make_off(vertices, faces, "OFF"),
        "comments.off": make_off(vertices, faces, "# by hand\nOFF\n\n# 1 2 3\n", " # remark"),
        "colors.off": make_off(vertices, faces, "COFF\n", " 255 0 0 255"),
        "polygons.off": make_off(*concave_polygons),
        "text.ply": make_ply(*concave_polygons, ""),
        "little endian.ply": make_ply(vertices, faces, "<"),
        "big endian.ply": make_ply(*concave_polygons, ">"),
        "node transforms.glb": make_glb(vertices, first_half, second_half),
        "draco.glb": trimesh.exchange.gltf.export_glb(scene, extension_draco=True),
        **gltf_files,
        "other parts.3mf": make_bambu_3mf([(vertices, faces)], [(1, np.eye(4))]),
        "prusa modifier.3mf": make_prusa_3mf(vertices, faces),
        "copies on a plate.3mf": make_bambu_3mf(
            [(vertices, faces)], [(1, translation_matrix([index * size, 0, 0])) for index in range(3)]
        ),
        "several on a plate.3mf": make_bambu_3mf(
            [(vertices, faces), (ring.vertices, ring.faces)],
            [(1, np.eye(4)), (2, translation_matrix([2 * size, 0, 0]))],
        ),
        "quantized.gltf": make_quantized_gltf(vertices, first_half, second_half),
        "rigged.dae": make_rigged_dae(vertices, faces),
        "collada.dae": make_dae(vertices, faces),
        "decimal commas.dae": re.sub(rb"(?<=\d)\.(?=\d\d)", b",", make_dae(vertices, faces)),
        "cad.step": make_step(vertices, faces),
        "scene.fbx": make_fbx(vertices, faces),
        "archive.zip": make_zip(
            {"models/Стул.STL": binary_stl, "__MACOSX/models/._Стул.STL": b"\0\5", "notes.txt": b"x"}
        ),
        "archive with a buffer.ZIP": make_zip({f"scene/{name}": data for name, data in gltf_files.items()}),
        "椅子 كرسي stôl.Obj": obj,
        "nan vertices.obj": make_obj(*append_spikes([np.nan] * 3, [0, np.inf, 0], [np.nan, 0, 0])),
        "unused far vertex.obj": make_obj(np.vstack([vertices, [1e6 * size] * 3]), faces),
        "outlier vertices.stl": make_binary_stl(*append_spikes(center + 100 * size, [0, -1e9 * size, 0])),
        "far from the origin.obj": make_obj(soup + 1e7, np.arange(len(soup)).reshape(-1, 3)),
        "ground plane.obj": make_obj(*append_mesh(make_square(10 * size), bottom_center)),
        "print base.stl": make_binary_stl(*append_mesh(base, np.subtract(bottom_center, [0, 0.05 * size, 0]))),
    }


def make_flat_sheet_file() -> dict[str, bytes]:
    """Return a file whose faces are all coplanar."""
    square = make_square(2)
    return {"flat sheet.stl": make_binary_stl(square.vertices, square.faces)}


def make_invalid_files() -> dict[str, tuple[bytes, str]]:
    """Return files that must be rejected, each with a substring of its error. A ZIP's error may be its model's."""
    vertices, faces = BOX.vertices, BOX.faces
    binary_stl = make_binary_stl(vertices, faces)
    web_page = b"<!DOCTYPE html>\n<html><head><title>Sign in</title></head><body></body></html>"
    lfs_pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
    project = make_bambu_3mf([(vertices, faces)], [(1, np.eye(4))])
    incomplete_parts = read_zip_members(project)
    del incomplete_parts["3D/Objects/object_1.model"]
    draco_glb = trimesh.exchange.gltf.export_glb(BOX.scene(), extension_draco=True)
    return {
        "truncated.stl": (binary_stl[:-70], "truncated"),
        "truncated at a triangle.stl": (binary_stl[:-100], "truncated"),
        "truncated text.stl": (make_text_stl(vertices, faces)[:-300], "truncated"),
        "quads.stl": (make_text_stl(vertices, np.tile([0, 1, 3, 2], (3, 1))), "three vertices"),
        "truncated.ply": (make_ply(vertices, faces, "<")[:-20], "truncated"),
        "truncated.off": (make_off(vertices, faces)[:-20], "truncated"),
        "truncated.glb": (make_glb(vertices, faces)[:-20], "truncated"),
        "truncated.step": (make_step(vertices, faces)[:-200], "truncated"),
        "corrupt.step": (make_step(vertices, faces).replace(b"_BREP(", b"_BREP(("), "faces"),
        "truncated.3mf": (project[:-200], "truncated"),
        "truncated.zip": (make_zip({"a.stl": binary_stl})[:-30], "truncated"),
        "empty.stl": (b"", "empty"),
        "web page.stl": (web_page, "web page"),
        "web page.glb": (web_page, "web page"),
        "noise.stl": (np.random.default_rng(0).bytes(5084), "not an STL"),
        "points.ply": (make_ply(vertices, [], "<"), "points or lines but no faces"),
        "points.obj": (make_obj(vertices, []), "points or lines but no faces"),
        "points.glb": (trimesh.PointCloud(vertices).export(file_type="glb"), "points or lines but no faces"),
        "missing part.3mf": (make_zip(incomplete_parts), "object_1.model, which is missing"),
        "lfs pointer.stl": (lfs_pointer, "Git LFS"),
        "lfs pointer.fbx": (lfs_pointer, "Git LFS"),
        "fans.gltf": (
            make_gltf(meshes=[{"primitives": [{"attributes": {"POSITION": 1}, "mode": 6}]}]),
            "triangle fans",
        ),
        "gpu instances.gltf": (
            make_gltf(nodes=[{"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {}}}]),
            "EXT_mesh_gpu_instancing",
        ),
        "corrupt draco.glb": (draco_glb.replace(b"DRACO", b"DRECK"), "Draco"),
        "word for a number.obj": (b"v 0 0 0\nv 1 one 0\n", "line 2 has 'one'"),
        "missing vertex.obj": (make_obj(vertices[:-1], faces), "vertex that does not exist"),
        "renamed archive.stl": (make_zip({"a.stl": binary_stl}), "ZIP archive"),
        "bomb.zip": (make_zip({"a.stl": bytes(10 << 20)}), "times as many bytes"),
    }


def make_trimesh(vertices, faces):
    return trimesh.Trimesh(vertices, faces, process=False)


def make_square(side_length):
    vertices = np.array([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]]) * side_length / 2
    return make_trimesh(vertices, [[0, 1, 2], [0, 2, 3]])


def make_concave_polygons(vertices, faces):
    """Split each triangle into a smaller triangle and a concave quad, for which fan triangulation is wrong."""
    polygons = [
        polygon
        for centroid, (a, b, c) in enumerate(faces, len(vertices))
        for polygon in ([b, centroid, c, a], [b, c, centroid])
    ]
    return np.vstack([vertices, vertices[faces].mean(axis=1)]), polygons


def format_numbers(numbers, separator=" "):
    return separator.join(map(str, np.ravel(numbers).tolist()))


def format_lines(prefix, rows, suffix=""):
    return "".join(f"{prefix} {format_numbers(row)}{suffix}\n" for row in rows)


def make_binary_stl(vertices, faces):
    facets = np.zeros(len(faces), [("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("color", "<u2")])
    facets["vertices"] = vertices[faces]
    return bytes(80) + struct.pack("<I", len(faces)) + facets.tobytes()


def replace_stl_count(data, triangle_count):
    return data[:80] + struct.pack("<I", triangle_count) + data[84:]


def make_text_stl(vertices, faces, name=""):
    facets = (
        f"facet normal 0 0 0\n outer loop\n{format_lines('  vertex', triangle)} endloop\nendfacet\n"
        for triangle in vertices[faces]
    )
    return f"solid {name}\n{''.join(facets)}endsolid {name}\n".encode()


def make_obj(vertices, polygons, index_template="{}"):
    face_lines = (f"f {' '.join(index_template.format(index + 1) for index in polygon)}\n" for polygon in polygons)
    return (format_lines("v", vertices) + "".join(face_lines)).encode()


def make_off(vertices, polygons, keyword="OFF\n", line_suffix=""):
    vertex_lines = format_lines("", vertices, line_suffix)
    face_lines = format_lines("", ([len(polygon), *polygon] for polygon in polygons), line_suffix)
    return f"{keyword}{len(vertices)} {len(polygons)} 0\n{vertex_lines}{face_lines}".encode()


def make_ply(vertices, polygons, byte_order):
    format_name = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[byte_order]
    header = (
        f"ply\nformat {format_name} 1.0\ncomment scanned\nelement vertex {len(vertices)}\n"
        "property uchar Qualität des Scans\n"
        f"property float x\nproperty float y\nproperty double z\nelement face {len(polygons)}\n"
        "property list uchar int vertex_indices\nproperty list ushort float texcoord\nend_header\n"
    )
    rows = [("Bffd", [7, *vertex]) for vertex in np.asarray(vertices).tolist()]
    rows += [(f"B{len(polygon)}iH2f", [len(polygon), *polygon, 2, 0, 1]) for polygon in polygons]
    encoded_rows = (
        struct.pack(byte_order + type_codes, *row) if byte_order else f"{' '.join(map(str, row))}\n".encode()
        for type_codes, row in rows
    )
    return header.encode() + b"".join(encoded_rows)


def to_node_coordinates(vertices):
    """Apply the inverse of `NODE_TRANSFORM`."""
    return transform_points(vertices, np.linalg.inv(NODE_TRANSFORM))


def make_glb(vertices, *face_groups):
    scene = trimesh.Scene()
    scene.graph.update("group", matrix=NODE_TRANSFORM)
    for offset, faces in enumerate(face_groups):
        mesh = make_trimesh(to_node_coordinates(vertices) - [offset, 0, 0], faces)
        scene.add_geometry(mesh, parent_node_name="group", transform=translation_matrix([offset, 0, 0]))
    return scene.export(file_type="glb")


def make_gltf(**overrides):
    """Return `BOX` as a glTF with an embedded buffer, with the top-level properties in `overrides` replaced."""
    files = trimesh.exchange.gltf.export_gltf(BOX.scene(), merge_buffers=True, embed_buffers=True)
    return json.dumps(json.loads(files["model.gltf"]) | overrides).encode()


def make_quantized_gltf(vertices, quantized_faces, float_faces, dtype="int16", is_normalized=True):
    """Store `quantized_faces` as integers that their node's transform scales back, and `float_faces` as floats."""
    integer_range = np.iinfo(dtype)
    origin = vertices.min(axis=0)
    scale = np.ptp(vertices, axis=0).max()
    if integer_range.min < 0:
        origin = (origin + vertices.max(axis=0)) / 2
        scale /= 2
    integers = np.rint((vertices[quantized_faces].reshape(-1, 3) - origin) / scale * integer_range.max)
    arrays = [np.pad(integers, [(0, 0), (0, 1)]).astype(dtype), vertices[float_faces].reshape(-1, 3).astype("<f4")]
    types = [{"componentType": GLTF_COMPONENT_TYPES[dtype], "normalized": is_normalized}, {"componentType": 5126}]
    node_scale = scale if is_normalized else scale / integer_range.max
    line_strip = {"attributes": {"POSITION": 1}, "mode": 3}
    uri_prefix = "data:application/octet-stream;base64,"
    return make_gltf(
        extensionsRequired=["KHR_mesh_quantization"],
        buffers=[
            {"uri": uri_prefix + base64.b64encode(array.tobytes()).decode(), "byteLength": array.nbytes}
            for array in arrays
        ],
        bufferViews=[
            {"buffer": index, "byteLength": array.nbytes, "byteStride": array[0].nbytes}
            for index, array in enumerate(arrays)
        ],
        accessors=[
            {"bufferView": index, "count": len(array), "type": "VEC3"} | types[index]
            for index, array in enumerate(arrays)
        ],
        meshes=[{"primitives": [line_strip, {"attributes": {"POSITION": index}}]} for index in (1, 0)],
        nodes=[{"mesh": 1, "translation": origin.tolist(), "scale": [node_scale] * 3}, {"mesh": 0}],
        scenes=[{"nodes": [0, 1]}],
    )


def format_3mf_mesh(vertices, faces):
    vertex_elements = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>\n' for x, y, z in vertices.tolist())
    triangle_elements = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}"/>\n' for a, b, c in faces.tolist())
    return f"<mesh><vertices>{vertex_elements}</vertices><triangles>{triangle_elements}</triangles></mesh>"


def make_bambu_3mf(meshes, build_items):
    """Use Bambu Studio's layout: each mesh in its own part, together with a modifier."""
    namespaces = (
        'xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" '
        'xmlns:p="http://schemas.microsoft.com/3dmanufacturing/production/2015/06"'
    )

    def format_model(objects, build=""):
        return (
            f'<?xml version="1.0"?>\n<model {namespaces}><resources>{objects}</resources><build>{build}</build></model>'
        )

    parts = {}
    root_objects = ""
    for object_id, (vertices, faces) in enumerate(meshes, 1):
        path = f"3D/Objects/object_{object_id}.model"
        parts[path] = format_model(
            f'<object id="1" type="model">{format_3mf_mesh(to_node_coordinates(vertices), faces)}</object>'
            f'<object id="2" type="other">{format_3mf_mesh(BOX.vertices, BOX.faces)}</object>'
        )
        components = "".join(
            f'<component p:path="/{path}" objectid="{child_id}" transform="{format_numbers(NODE_TRANSFORM[:3].T)}"/>'
            for child_id in (1, 2)
        )
        root_objects += f'<object id="{object_id}" type="model"><components>{components}</components></object>'
    build = "".join(
        f'<item objectid="{object_id}" transform="{format_numbers(transform[:3].T)}"/>'
        for object_id, transform in build_items
    )
    relationships = (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"><Relationship Id="r" '
        'Target="/3D/3dmodel.model" Type="http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"/>'
        "</Relationships>"
    )
    return make_zip({"_rels/.rels": relationships, "3D/3dmodel.model": format_model(root_objects, build), **parts})


def make_prusa_3mf(vertices, faces):
    """Use PrusaSlicer's layout: one mesh, whose last triangles are a modifier that encloses the model."""
    modifier = trimesh.creation.box(bounds=[vertices.min(axis=0), vertices.max(axis=0)])
    mesh = format_3mf_mesh(np.vstack([vertices, modifier.vertices]), np.vstack([faces, modifier.faces + len(vertices)]))
    volume_ranges = ((0, len(faces) - 1, "ModelPart"), (len(faces), len(faces) + 11, "ParameterModifier"))
    volumes = "".join(
        f'<volume firstid="{first}" lastid="{last}">'
        f'<metadata type="volume" key="volume_type" value="{volume_type}"/></volume>'
        for first, last, volume_type in volume_ranges
    )
    model = f'<model><resources><object id="1">{mesh}</object></resources><build><item objectid="1"/></build></model>'
    config = f'<config><object id="1">{volumes}</object></config>'
    return make_zip({"3D/3dmodel.model": model, "Metadata/Slic3r_PE_model.config": config})


def make_dae(vertices, faces, image_uri="absent.png"):
    points, polygons = make_concave_polygons(to_node_coordinates(vertices), faces)
    axes = "".join(f'<param name="{axis}" type="float"/>' for axis in "XYZ")
    return f"""<?xml version="1.0" encoding="utf-8"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<library_images><image id="paint"><init_from>{image_uri}</init_from></image></library_images>
<library_lights><light id="invalid"/></library_lights>
<library_geometries><geometry id="shape"><mesh>
<source id="points"><float_array id="numbers" count="{points.size}">{format_numbers(points)}</float_array>
<technique_common><accessor source="#numbers" count="{len(points)}" stride="3">{axes}</accessor></technique_common>
</source><vertices id="vertices"><input semantic="POSITION" source="#points"/></vertices>
<polylist count="{len(polygons)}"><input semantic="VERTEX" source="#vertices" offset="0"/>
<vcount>{format_numbers(list(map(len, polygons)))}</vcount><p>{format_numbers(np.concatenate(polygons))}</p></polylist>
</mesh></geometry></library_geometries>
<library_nodes><node id="part"><instance_geometry url="#shape"/></node></library_nodes>
<library_visual_scenes><visual_scene id="all">
<node><matrix>{format_numbers(NODE_TRANSFORM)}</matrix><instance_node url="#part"/></node>
</visual_scene></library_visual_scenes><scene><instance_visual_scene url="#all"/></scene></COLLADA>
""".encode()


def make_rigged_dae(vertices, faces):
    """Return a DAE whose geometry is positioned by its skin's bind shape matrix."""

    def format_source(source_id, array_tag, values, value_type):
        return (
            f'<source id="{source_id}"><{array_tag} id="{source_id}-array">{values}</{array_tag}><technique_common>'
            f'<accessor source="#{source_id}-array"><param name="{source_id}" type="{value_type}"/></accessor>'
            "</technique_common></source>"
        )

    vertex_count = len(vertices) + len(faces)
    joint_input = '<input semantic="JOINT" source="#JOINT" offset="0"/>'
    skin = f"""<library_controllers><controller id="skin"><skin source="#shape">
<bind_shape_matrix>{format_numbers(NODE_TRANSFORM)}</bind_shape_matrix>
{format_source("JOINT", "Name_array", "bone", "name")}
{format_source("TRANSFORM", "float_array", format_numbers(np.eye(4)), "float4x4")}
{format_source("WEIGHT", "float_array", 1, "float")}
<joints>{joint_input}<input semantic="INV_BIND_MATRIX" source="#TRANSFORM"/></joints>
<vertex_weights count="{vertex_count}">{joint_input}<input semantic="WEIGHT" source="#WEIGHT" offset="1"/>
<vcount>{"1 " * vertex_count}</vcount><v>{"0 0 " * vertex_count}</v></vertex_weights>
</skin></controller></library_controllers>"""
    text = make_dae(vertices, faces).decode().replace(f"<matrix>{format_numbers(NODE_TRANSFORM)}</matrix>", "")
    text = text.replace('<instance_geometry url="#shape"/>', '<instance_controller url="#skin"/>')
    return text.replace("<library_nodes>", f"{skin}<library_nodes>").encode()


def make_step(vertices, faces, extra_entities=""):
    """Return a faceted solid in millimeters. `extra_entities` may reference the product definition, #7."""
    entities = [
        "APPLICATION_CONTEXT('automotive design')",
        "APPLICATION_PROTOCOL_DEFINITION('international standard','automotive_design',2000,#1)",
        "PRODUCT_CONTEXT('',#1,'mechanical')",
        "PRODUCT('model','model','',(#3))",
        "PRODUCT_DEFINITION_FORMATION('','',#4)",
        "PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design')",
        "PRODUCT_DEFINITION('design','',#5,#6)",
        "PRODUCT_DEFINITION_SHAPE('','',#7)",
        "(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.))",
        "(GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT((#9)) REPRESENTATION_CONTEXT('',''))",
    ]

    def add_entity(entity):
        entities.append(entity)
        return f"#{len(entities)}"

    def add_vector(entity_type, values):
        return add_entity(f"{entity_type}('',({','.join(f'{value:.12E}' for value in values)}))")

    points = [add_vector("CARTESIAN_POINT", vertex) for vertex in vertices]
    facets = []
    for face, normal in zip(faces, make_trimesh(vertices, faces).face_normals, strict=True):
        if normal.any():
            tangent = add_vector("DIRECTION", vertices[face[1]] - vertices[face[0]])
            axes = add_entity(f"AXIS2_PLACEMENT_3D('',{points[face[0]]},{add_vector('DIRECTION', normal)},{tangent})")
            loop = add_entity(f"POLY_LOOP('',({','.join(points[index] for index in face)}))")
            bound = add_entity(f"FACE_OUTER_BOUND('',{loop},.T.)")
            plane = add_entity(f"PLANE('',{axes})")
            facets.append(add_entity(f"FACE_SURFACE('',({bound}),{plane},.T.)"))
    shell = add_entity(f"CLOSED_SHELL('',({','.join(facets)}))")
    brep = add_entity(f"FACETED_BREP('',{shell})")
    shape = add_entity(f"FACETED_BREP_SHAPE_REPRESENTATION('',({brep}),#10)")
    add_entity(f"SHAPE_DEFINITION_REPRESENTATION(#8,{shape})")
    body = "".join(f"#{entity_id}={entity};\n" for entity_id, entity in enumerate(entities, 1)) + extra_entities
    header = "FILE_DESCRIPTION((''),'2;1');\nFILE_NAME('','',(''),(''),'','','');\nFILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    return f"ISO-10303-21;\nHEADER;\n{header}\nENDSEC;\nDATA;\n{body}ENDSEC;\nEND-ISO-10303-21;\n".encode()


def make_fbx(vertices, faces, texture_path="absent.png"):
    points = (vertices - [3, -1, 2]) / [1, 2, 4]
    vertex_indices = np.column_stack([faces[:, :2], ~faces[:, 2]])
    return f"""; FBX 7.4.0 project file
FBXHeaderExtension:  {{
    FBXVersion: 7400
}}
Objects:  {{
    Geometry: 1, "Geometry::", "Mesh" {{
        Vertices: *{points.size} {{
            a: {format_numbers(points, ",")}
        }}
        PolygonVertexIndex: *{vertex_indices.size} {{
            a: {format_numbers(vertex_indices, ",")}
        }}
    }}
    Model: 2, "Model::model", "Mesh" {{
        Properties70:  {{
            P: "Lcl Translation", "Lcl Translation", "", "A",3,-1,2
            P: "Lcl Scaling", "Lcl Scaling", "", "A",1,2,4
        }}
    }}
    Material: 3, "Material::paint", "" {{
        ShadingModel: "phong"
    }}
    Texture: 4, "Texture::paint", "" {{
        FileName: "{texture_path}"
        RelativeFilename: "{texture_path}"
    }}
}}
Connections:  {{
    C: "OO",2,0
    C: "OO",1,2
    C: "OO",3,2
    C: "OP",4,3, "DiffuseColor"
}}
""".encode()


def make_zip(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return buffer.getvalue()


def read_zip_members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
