"""The materials of a COLLADA document. They are read from its XML, because pycollada rejects many real ones."""

from typing import Any
from urllib.parse import unquote

from sketchseek.meshes.formats.materials import WHITE, Material, create_diffuse_material, identify_texture
from sketchseek.meshes.material_files import MaterialFiles


def read_dae_materials(root: Any, files: MaterialFiles) -> dict[str, Material]:
    """Return the materials under the lxml element `root`, by the URL that an `instance_material` targets."""
    texture_ids = {
        image.get("id"): identify_texture(files, unquote("".join(source.itertext()).strip()))
        for image in root.iter("{*}image")
        for source in image.iterfind("{*}init_from")
    }
    effects = {f"#{effect.get('id')}": _read_effect(effect, texture_ids) for effect in root.iter("{*}effect")}
    return {
        f"#{material.get('id')}": effects[instance.get("url")]
        for material in root.iter("{*}material")
        for instance in material.iterfind("{*}instance_effect")
        if instance.get("url") in effects
    }


def _read_effect(effect: Any, texture_ids: dict[str, str]) -> Material:
    # A texture names a sampler parameter, which names a surface parameter, which names an image.
    links = {
        parameter.get("sid"): (link.text or link.get("url", "")).strip().removeprefix("#")
        for parameter in effect.iter("{*}newparam")
        for link in parameter.iter("{*}source", "{*}init_from", "{*}instance_image")
    }
    numbers: dict[str, list[float]] = {}
    textures: dict[str, str] = {}
    for element in effect.iter("{*}color", "{*}float", "{*}texture"):
        channel = element.getparent().tag.rpartition("}")[2]
        if name := element.get("texture"):
            surface = links.get(name, name)
            textures[channel] = texture_ids.get(links.get(surface, surface), name)
        else:
            numbers[channel] = [round(float(word), 4) for word in (element.text or "").replace(",", ".").split()]
    color = [*numbers.pop("diffuse", list(WHITE)), 1.0]
    texture_id = textures.pop("diffuse", "")
    return create_diffuse_material(color[:3], color[3], texture_id, [numbers, textures])
