"""Color variants and true exports, in every format that has colors."""

import io
import json
import struct
import zipfile
from itertools import combinations

import numpy as np
import pytest
import trimesh
from PIL import Image
from shapes.mesh_builders import to_mesh

from sketchseek.meshes.archives import Archive
from sketchseek.meshes.files import MeshFile
from sketchseek.meshes.formats.materials import Appearance, to_rgba
from sketchseek.meshes.reader import parse_detailed_mesh, parse_mesh
from sketchseek.shapes.congruence import compare_meshes
from sketchseek.shapes.match import Match

VERTICES = np.array([[0, 0, 0], [4, 0, 0], [0, 3, 0], [1, 1, 2]], np.float32)
FACES = np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]], np.uint32)
UVS = np.array([[0, 0], [0.5, 0], [0, 0.5], [0.25, 0.25]], np.float32)
RED, BLUE = (1, 0, 0), (0, 0, 1)


def format_rows(template, rows):
    return "".join(template.format(*row) for row in rows)


def format_numbers(array):
    return " ".join(map(str, np.ravel(array)))


def to_bytes(color):
    return [round(255 * channel) for channel in color]


def encode_texture(color, **options):
    buffer = io.BytesIO()
    Image.new("RGB", (8, 8), tuple(to_bytes(color))).save(buffer, "PNG", **options)
    return buffer.getvalue()


def pack_files(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def make_obj(material="", vertex_suffix="", uvs=UVS):
    text = "mtllib my model.mtl\n" + format_rows(f"v {{}} {{}} {{}} {vertex_suffix}\n", VERTICES)
    text += format_rows("vt {} {}\n", uvs) + "usemtl paint\n# usemtl other\n"
    text += format_rows("f {0}/{0} {1}/{1} {2}/{2}\n", FACES + 1)
    return {"m.obj": text, "my model.mtl": f"newmtl paint\n{material}\n" if material else ""}


def make_gltf(material=None, vertex_color=None, **document_fields):
    arrays = [VERTICES, FACES, UVS * [1, -1] + [0, 1], np.tile(vertex_color or RED, (4, 1))]
    chunks = [np.asarray(array, np.uint32 if array is FACES else np.float32).tobytes() for array in arrays]
    attributes = {"POSITION": 0, "TEXCOORD_0": 2} | ({"COLOR_0": 3} if vertex_color else {})
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": attributes, "indices": 1} | ({"material": 0} if material else {})]}],
        "materials": [{"pbrMetallicRoughness": material or {}}],
        "textures": [{"source": 0}],
        "images": [{"uri": "maps/t.png"}],
        "buffers": [{"uri": "m.bin", "byteLength": sum(map(len, chunks))}],
        "bufferViews": [
            {"buffer": 0, "byteOffset": sum(map(len, chunks[:index])), "byteLength": len(chunk)}
            for index, chunk in enumerate(chunks)
        ],
        "accessors": [
            {"bufferView": index, "type": kind, "count": 12 if index == 1 else 4, "componentType": 5126 - (index == 1)}
            for index, kind in enumerate(["VEC3", "SCALAR", "VEC2", "VEC3"])
        ],
    }
    return {"m.gltf": json.dumps(document | document_fields), "m.bin": b"".join(chunks)}


def make_glb(color):
    mesh = trimesh.Trimesh(VERTICES, FACES)
    texture = Image.open(io.BytesIO(encode_texture(color)))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=texture)
    mesh.visual = trimesh.visual.TextureVisuals(UVS, material)
    return {"m.glb": mesh.export(file_type="glb")}


def make_ply(encoding, **colors):
    return {"m.ply": trimesh.Trimesh(VERTICES, FACES, **colors).export(file_type="ply", encoding=encoding)}


def make_textured_ply(color):
    header = "ply\nformat ascii 1.0\ncomment TextureFile maps/t.png\nelement vertex 4\n"
    header += format_rows("property float {}\n", "xyz") + "element face 4\n"
    header += "property list uchar int vertex_indices\nproperty list uchar float texcoord\nend_header\n"
    faces = "".join(f"3 {format_numbers(face)} 6 {format_numbers(UVS[face])}\n" for face in FACES)
    return {"m.ply": header + format_rows("{} {} {}\n", VERTICES) + faces, "maps/t.png": encode_texture(color)}


def make_off(keyword="OFF", vertex_color=(), face_color=()):
    vertices = format_rows(f"{{}} {{}} {{}} {format_numbers(to_bytes(vertex_color))}\n", VERTICES)
    faces = format_rows(f"3 {{}} {{}} {{}} {format_numbers(to_bytes(face_color))}\n", FACES)
    return {"m.off": f"{keyword}\n4 4 0\n{vertices}{faces}"}


def make_stl(color=None):
    word = 0 if color is None else 1 << 15 | 31 * (color[0] << 10 | color[1] << 5 | color[2])
    facets = [bytes(12) + triangle.tobytes() + struct.pack("<H", word) for triangle in VERTICES[FACES]]
    return {"m.stl": bytes(80) + struct.pack("<I", 4) + b"".join(facets)}


def make_3mf(resources="", object_attributes="", triangle_attributes="", unit="meter", **parts):
    vertices = format_rows('<vertex x="{}" y="{}" z="{}"/>', VERTICES / (1000 if unit == "meter" else 1))
    triangles = format_rows(f'<triangle v1="{{0}}" v2="{{1}}" v3="{{2}}"{triangle_attributes}/>', FACES)
    model = f"""<model unit="{unit}"><resources>{resources}<object id="9" {object_attributes}><mesh>
        <vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh></object></resources>
        <build><item objectid="9"/></build></model>"""
    return {"m.3mf": pack_files({"3D/3dmodel.model": model} | parts)}


def make_textured_3mf(color):
    coordinates = format_rows('<m:tex2coord u="{}" v="{}"/>', UVS)
    resources = (
        f'<m:texture2d id="1" path="/t.png"/><m:texture2dgroup id="2" texid="1">{coordinates}</m:texture2dgroup>'
    )
    return make_3mf(resources, "", ' pid="2" p1="{0}" p2="{1}" p3="{2}"', **{"t.png": encode_texture(color)})


def make_dae(diffuse):
    def format_source(name, array, axes):
        parameters = format_rows('<param name="{}" type="float"/>', axes)
        return f"""<source id="{name}"><float_array id="{name}-array" count="{array.size}">{format_numbers(array)}
            </float_array><technique_common><accessor source="#{name}-array" count="4" stride="{len(axes)}">
            {parameters}</accessor></technique_common></source>"""

    text = f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
        <library_images><image id="i"><init_from>maps/t.png</init_from></image></library_images>
        <library_effects><effect id="e"><profile_COMMON>
        <newparam sid="surface"><surface type="2D"><init_from>i</init_from></surface></newparam>
        <newparam sid="sampler"><sampler2D><source>surface</source></sampler2D></newparam>
        <technique sid="t"><lambert><diffuse>{diffuse}</diffuse></lambert></technique></profile_COMMON></effect>
        </library_effects><library_materials><material id="m"><instance_effect url="#e"/></material></library_materials>
        <library_geometries><geometry id="g"><mesh>{format_source("p", VERTICES, "XYZ")}{format_source("uv", UVS, "ST")}
        <vertices id="v"><input semantic="POSITION" source="#p"/></vertices><triangles count="4" material="s">
        <input semantic="VERTEX" source="#v" offset="0"/><input semantic="TEXCOORD" source="#uv" offset="0"/>
        <p>{format_numbers(FACES)}</p></triangles></mesh></geometry></library_geometries>
        <library_visual_scenes><visual_scene id="scene"><node><instance_geometry url="#g"><bind_material>
        <technique_common><instance_material symbol="s" target="#m"/></technique_common></bind_material>
        </instance_geometry></node></visual_scene></library_visual_scenes></COLLADA>"""
    return {"m.dae": text}


def make_fbx(color):
    pytest.importorskip("assimp_py")
    indices = FACES.astype(int) ^ [0, 0, -1]
    text = f"""; FBX 7.4.0 project file
        FBXHeaderExtension: {{\nFBXHeaderVersion: 1003\nFBXVersion: 7400\n}}
        Objects: {{
        Geometry: 1, "Geometry::g", "Mesh" {{
        Vertices: *12 {{\na: {format_numbers(100 * VERTICES).replace(" ", ",")}\n}}
        PolygonVertexIndex: *12 {{\na: {format_numbers(indices).replace(" ", ",")}\n}}
        LayerElementMaterial: 0 {{
        MappingInformationType: "AllSame"\nReferenceInformationType: "IndexToDirect"\nMaterials: *1 {{\na: 0\n}}\n}}
        Layer: 0 {{\nLayerElement: {{\nType: "LayerElementMaterial"\nTypedIndex: 0\n}}\n}}\n}}
        Model: 2, "Model::m", "Mesh" {{\nVersion: 232\n}}
        Material: 3, "Material::paint", "" {{\nShadingModel: "lambert"
        Properties70: {{\nP: "DiffuseColor", "Color", "", "A",{format_numbers(color).replace(" ", ",")}\n}}\n}}\n}}
        Connections: {{\nC: "OO",2,0\nC: "OO",1,2\nC: "OO",3,2\n}}"""
    return {"m.fbx": text}


def format_hex(color):
    return "#" + bytes(to_bytes(color)).hex()


COLORED_MODELS = {
    "mtl": lambda color: make_obj(f"Kd {format_numbers(color)}"),
    "obj_vertices": lambda color: make_obj(vertex_suffix=format_numbers(color)),
    "gltf_material": lambda color: make_gltf({"baseColorFactor": [*color, 1]}),
    "gltf_vertices": lambda color: make_gltf(vertex_color=color),
    "ply_vertices": lambda color: make_ply("binary", vertex_colors=to_bytes(color)),
    "ply_faces": lambda color: make_ply("ascii", face_colors=to_bytes(color)),
    "off_vertices": lambda color: make_off("COFF", vertex_color=color),
    "off_faces": lambda color: make_off(face_color=color),
    "stl": make_stl,
    "3mf_object": lambda color: make_3mf(
        f'<basematerials id="1"><base displaycolor="{format_hex(color)}"/></basematerials>', 'pid="1" pindex="0"'
    ),
    "3mf_triangles": lambda color: make_3mf(
        f'<m:colorgroup id="1"><m:color color="#FFFFFF"/><m:color color="{format_hex(color)}FF"/></m:colorgroup>',
        triangle_attributes=' pid="1" p1="1"',
    ),
    "dae": lambda color: make_dae(f"<color>{format_numbers(color)} 1</color>"),
    "fbx": make_fbx,
}
TEXTURED_MODELS = {
    "mtl_texture": lambda color: (
        make_obj("Kd 0.8 0.8 0.8\nmap_Kd maps\\t.png") | {"maps/t.png": encode_texture(color, compress_level=0)}
    ),
    "gltf_texture": lambda color: make_gltf({"baseColorTexture": {"index": 0}}) | {"maps/t.png": encode_texture(color)},
    "glb_texture": make_glb,
    "ply_texture": make_textured_ply,
    "3mf_texture": make_textured_3mf,
    "dae_texture": lambda color: make_dae('<texture texture="sampler"/>') | {"maps/t.png": encode_texture(color)},
}


def read_model(files):
    """Read the first of `files` from an archive of all of them."""
    return Archive(io.BytesIO(pack_files(files))).read_model(next(iter(files)), with_materials=True)


def compare_files(first_files, second_files):
    first, second = (parse_detailed_mesh(read_model(files)) for files in (first_files, second_files))
    match = compare_meshes(first, second)
    assert (match is None) == (compare_meshes(second, first) is None)
    return match


@pytest.mark.parametrize("name", COLORED_MODELS | TEXTURED_MODELS)
def test_color_variants_are_not_copies_but_a_format_without_colors_is_an_export(name):
    make_model = (COLORED_MODELS | TEXTURED_MODELS)[name]
    assert compare_files(make_model(RED), make_model(RED)) == Match()
    assert compare_files(make_model(RED), make_model(BLUE)) is None
    assert compare_files(make_model(RED), make_off() if name == "stl" else make_stl()) == Match()


@pytest.mark.parametrize("models", [COLORED_MODELS, TEXTURED_MODELS], ids=["colors", "textures"])
def test_colors_are_compared_across_formats(models):
    red, blue = ([parse_detailed_mesh(read_model(make(color))) for make in models.values()] for color in (RED, BLUE))
    for (i, first_name), (j, second_name) in combinations(enumerate(models), 2):
        assert compare_meshes(red[i], red[j]), (first_name, second_name)
        assert compare_meshes(red[i], blue[j]) is None, (first_name, second_name)


def test_another_region_of_one_atlas_is_another_color():
    texture = {"t.png": encode_texture(RED)}
    assert not compare_files(make_obj("map_Kd t.png") | texture, make_obj("map_Kd t.png", uvs=UVS + 0.25) | texture)
    assert not compare_files(make_obj("map_Kd t.png") | texture, make_obj("map_Kd -s 2 2 1 t.png") | texture)
    assert compare_files(make_obj("Kd 1 0 0"), make_obj("Kd 1 0 0", uvs=UVS + 0.25))


def test_texture_in_an_archive_is_found_in_another_case():
    texture = {"t.png": encode_texture(RED)}
    assert compare_files(make_obj("map_Kd t.png") | texture, make_obj("map_Kd T.PNG") | texture)


def test_unread_materials_equal_only_the_same_references():
    without_mtl = {"m.obj": make_obj()["m.obj"]}
    assert compare_files(without_mtl, without_mtl)
    assert not compare_files(without_mtl, {"m.obj": without_mtl["m.obj"].replace("my model", "blue")})
    assert not compare_files(without_mtl, {"m.obj": make_obj(uvs=UVS + 0.25)["m.obj"]})
    assert not compare_files(without_mtl, make_gltf({"baseColorFactor": [*RED, 1]}))
    assert not compare_files(make_obj(r"map_Kd C:\red\t.png"), make_obj(r"map_Kd C:\blue\t.png"))


def test_unpainted_file_of_the_same_format_is_a_copy_only_of_a_default_gray():
    assert compare_files(make_gltf(), make_gltf({"baseColorFactor": [0.8, 0.8, 0.8, 1]}))
    assert not compare_files(make_gltf(), make_gltf({"baseColorFactor": [*RED, 1]}))
    assert not compare_files(make_gltf(), make_gltf({"baseColorFactor": [0, 0, 0, 1]}))


def test_srgb_equals_linear_only_across_formats():
    linear = make_gltf({"baseColorFactor": [0.214, 0, 0, 1]})
    assert compare_files(linear, make_obj("Kd 0.5 0 0"))
    assert not compare_files(linear, make_gltf({"baseColorFactor": [0.5, 0, 0, 1]}))


def test_finishes_animations_and_slicer_data_distinguish_files():
    assert not compare_files(make_gltf({"metallicFactor": 0}), make_gltf({"metallicFactor": 1}))
    walk, run = ([{"channels": [], "samplers": [{"input": 1, "output": output}]}] for output in (0, 3))
    assert compare_files(make_gltf(animations=walk), make_gltf(animations=walk))
    assert not compare_files(make_gltf(animations=walk), make_gltf(animations=run))
    assert not compare_files(make_gltf(animations=walk), make_stl())
    assert not compare_files(*(make_3mf(triangle_attributes=f' paint_color="{code}"') for code in "48"))
    assert not compare_files(*(make_3mf(**{"Metadata/project_settings.config": text}) for text in ("PLA", "PETG")))


def test_sizes_are_compared_in_real_units():
    inches, millimeters = make_3mf(unit="inch"), make_3mf(unit="millimeter")
    assert parse_mesh(read_model(inches)).extents == pytest.approx([101.6, 76.2, 50.8])
    assert compare_files(millimeters, inches).scale == pytest.approx(25.4)
    assert compare_files(millimeters, make_3mf(unit="meter")) == compare_files(millimeters, make_stl()) == Match()
    assert compare_files(millimeters, make_gltf()).scale == pytest.approx(1000)
    assert compare_files(make_fbx(RED), make_gltf()) == Match()


def test_colors_select_the_rotation_of_a_symmetric_shape_and_survive_subdivision():
    def paint_sides(shape, *directions):
        is_painted = (shape.face_normals @ np.transpose(directions)).max(axis=1) > 0.9
        colors = to_rgba(np.where(is_painted[:, np.newaxis], [255, 0, 0], [0, 0, 255]))
        return to_mesh(shape, appearance=Appearance(corner_colors=colors[:, np.newaxis]))

    box, (x, y, _) = trimesh.creation.box([1, 2, 3]), np.eye(3)
    assert compare_meshes(paint_sides(box, x), paint_sides(box, -x)).rotated
    assert compare_meshes(paint_sides(box, x), paint_sides(box.subdivide(), x)) == Match(retriangulated=True)
    assert compare_meshes(paint_sides(box, x), paint_sides(box, y)) is None
    assert compare_meshes(paint_sides(box, x), paint_sides(box.subdivide(), x, -x)) is None


def test_material_files_outside_the_directory_are_not_read(tmp_path):
    directory = tmp_path / "model"
    directory.mkdir()
    (tmp_path / "outside.png").write_bytes(b"private")
    (directory / "link.png").symlink_to(tmp_path / "outside.png")
    material = f"map_Kd ../outside.png\nmap_Ks link.png\nbump -bm 0.5 {tmp_path / 'outside.png'}"
    for name, text in make_obj(material).items():
        (directory / name).write_text(text)
    mesh_file = MeshFile.from_path(directory / "m.obj", with_materials=True)
    assert list(mesh_file.material_files) == ["my model.mtl", "../outside.png", "link.png", "outside.png"]
    assert b"private" not in mesh_file.material_files.values()
    assert mesh_file.content_hash == MeshFile.from_path(directory / "m.obj").content_hash
