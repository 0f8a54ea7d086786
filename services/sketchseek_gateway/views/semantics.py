"""Views of the semantic tree and of sketch segmentation."""

from sketchseek import Branch, Outcome, Placement, Segmentation
from sketchseek_gateway import forms
from sketchseek_gateway.concurrency import RequestClass
from sketchseek_gateway.gateway import Gateway
from sketchseek_gateway.routing import Router
from sketchseek_gateway.visibility import lookup_visible_model_id

router = Router()


@router.add_route("GET /tree", operation_id="tree")
def get_tree(gateway: Gateway, query: forms.TreeParams) -> Branch:
    """Return the semantic tree, or a subtree of it."""
    return gateway.library.tree(query.synset, query.depth)


@router.add_route("GET /models/{id}/synset", operation_id="synset")
def get_synset(gateway: Gateway, model_id: str) -> Placement:
    """Return the synset assigned to a model, and the source of the assignment."""
    return gateway.library.synset(lookup_visible_model_id(gateway, model_id))


@router.add_route("PATCH /synsets", operation_id="set_synsets", requires_write=True)
def set_synsets(gateway: Gateway, body: dict[str, forms.Text]) -> Outcome:
    """Assign synsets, such as table#n#2, to models by id. An empty value removes the model's correction."""
    library = gateway.library
    return library.set_synsets({library.lookup_model_id(model_id): synset for model_id, synset in body.items()})


@router.add_route("POST /parts", operation_id="parts", request_class=RequestClass.QUERY)
def segment_sketch(gateway: Gateway, form: forms.SegmentationForm) -> Segmentation:
    """Segment a sketch into named parts."""
    return gateway.library.parts(form.sketch.file.data, form.class_name or None)
