"""The WordNet sense of each benchmark class. These are model-labeled: a language model read the names and glosses."""

from sketchseek.semantics.wordnet import Sense, sense

# A class that is not listed has the first noun sense of its name.
_SENSE_NAME_BY_CLASS = {
    "binoculars": "spectacles#n#1",
    "book": "book#n#2",
    "calculator": "calculator#n#2",
    "candle": "candle#n#1",
    "car_sedan": "sedan#n#1",
    "castle": "castle#n#2",
    "church": "church#n#2",
    "dolphin": "dolphin#n#2",
    "flower_with_stem": "flower#n#1",
    "hammer": "hammer#n#2",
    "hot_air_balloon": "hot-air_balloon#n#1",
    "human_skeleton": "skeleton#n#3",
    "ice_cream_cone": "ice-cream_cone#n#1",
    "motorbike": "motorcycle#n#1",
    "potted_plant": "pot_plant#n#1",
    "satellite_dish": "dish_antenna#n#1",
    "standing_bird": "bird#n#1",
    "table": "table#n#2",
    "tablelamp": "table_lamp#n#1",
    "tv": "tv#n#2",
    "wrist_watch": "wristwatch#n#1",
}


def get_class_sense(class_name: str) -> Sense:
    word = class_name.replace("-", "_").replace(" ", "_")
    return sense(_SENSE_NAME_BY_CLASS.get(word, f"{word}#n#1"))
