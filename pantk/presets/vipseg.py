"""VIPSeg's raw `panomasks` (Miao et al., 2022). `open_coco` reads its JSON and RGB files.

0 is void, a value below 125 is class + 1, and any other is 100 × (class + 1) + instance. There are
no crowds.
"""

from pantk.core.encodings import Encoding

from .preset import Preset

# Starting at class 0. An asterisk marks a thing.
_CLASSES = """
wall ceiling door* stair ladder* escalator Playground_slide handrail_or_fence window* rail goal*
pillar pole floor ground grass sand athletic_field road path crosswalk building house bridge tower
windmill well_or_well_lid other_construction sky mountain stone wood ice snowfield grandstand sea
river lake waterfall water billboard_or_Bulletin_Board sculpture* pipeline flag*
parasol_or_umbrella* cushion_or_carpet tent* roadblock* car* bus* truck* bicycle* motorcycle*
wheeled_machine ship_or_boat* raft* airplane* tyre traffic_light lamp person* cat* dog* horse*
cattle* other_animal* tree flower other_plant toy ball_net backboard skateboard* bat ball*
cupboard_or_showcase_or_storage_rack box* traveling_case_or_trolley_case* basket* bag_or_package*
trash_can cage plate* tub_or_bowl_or_pot* bottle_or_cup* barrel* fishbowl* bed* pillow*
table_or_desk* chair_or_seat* bench* sofa* shelf bathtub gun* commode* roaster* other_machine
refrigerator* washing_machine* Microwave_oven* fan* curtain textiles clothes painting_or_poster*
mirror* flower_pot_or_vase* clock* book tool blackboard tissue screen_or_television* computer*
printer* Mobile_phone* keyboard* other_electronic_product fruit food instrument* train*
"""

NAMES = _CLASSES.replace("*", "").split()

PRESET = Preset(
    categories=[
        {"id": id_, "name": NAMES[id_], "isthing": entry.endswith("*")}
        for id_, entry in enumerate(_CLASSES.split())
    ],
    encoding=Encoding("packed", divisor=100, class_only_below=125, void=()),
    merged={id_ + 1: id_ for id_ in range(len(NAMES))},
    ignored=[0],
)
