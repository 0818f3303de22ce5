"""The severity and the message template of each finding code.

A template can use a finding's details and these fields:

    {side}, {sided}   "truth" or "prediction"; "truth" or "predicted"
    {images}          the image ids
    {where}           "2 images (139, 285)"
    {about}           "Image 139: ", or nothing if there is no image

A list is truncated to the length in its format spec. `{count:#cat}` gives "2 cats".
"""

from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

from pantk.errors import escape_control_characters, format_count, format_truncated_list

_ERRORS = {
    "unreadable": "{about}{inside}{cause}",
    "refused": "{about}{inside}{cause}",
    "no_images": "Nothing could be scored: the {side} has no images. Check its path.",
    "nothing_to_score": (
        "Nothing could be scored: no truth segment has a pixel. Check that the truth's PNG "
        "directory, encoding and void value are correct, and that any crop contains a segment."
    ),
    "repeated_image": (
        "The {side} lists image {images} more than once, as a padded multi-GPU sampler does. "
        "Keep one entry for each image."
    ),
    "no_prediction": (
        "No prediction for {count:,} of {total:#truth image}: {images}. The predicted images "
        "are: {predicted}. {advice}"
    ),
    "order_in_doubt": (
        "The {side} has no image ids, and could be in either of two orders: {order}, as the other "
        'side is, or {other}. For the first, pass pair_by="order". For the second, {advice}'
    ),
    "names_clash": (
        "Image ids and file names disagree: {name} is image {ours} in the truth, but {theirs} in "
        'the prediction. Pass pair_by="file_name" or pair_by="id".'
    ),
    "names_clash_across": (
        "Image ids and file names disagree: the file of {where} has another id in the prediction. "
        'To match by id, pass pair_by="id". To match by name, create the Evaluator from the whole '
        'truth, with pair_by="file_name".'
    ),
    "frames_clash": (
        "Image ids and frames disagree: {name} is image {ours} in the truth, but {theirs} in the "
        'prediction. Pass pair_by="frame" or pair_by="id".'
    ),
    "other_times": (
        "The truth's images have the times {ours}, and the prediction's {theirs}. Give both sides "
        'the same times or image ids. To pair them in their stored order, pass pair_by="order".'
    ),
    "renumbered_categories": (
        "The prediction's category list has other ids than the truth's for {names}. Open the "
        'prediction with category_map="name" to match by name, or category_map="id" to match by id.'
    ),
    "class_zero": (
        "The {side} has class 0 in {where}, and nothing says that it is a real class. If 0 means "
        "no object, pass background=0. If it means not annotated, pass void=0. To score it, list "
        "it in categories= with an isthing. If you have no list, or it is already listed, pass "
        "background=[]."
    ),
    "bare_classes": (
        "In {where}, the {side} has values below the divisor. If they are classes, as stuff is in "
        'Cityscapes, add encoding="packed_things". If they are instances of class 0, add '
        'encoding="packed".'
    ),
    "unknown_stuff": (
        "In {where}, the {side} has several segments of {names}, which the other side never has. "
        "They would be fused if that class is stuff, but its isthing is not set. Give each "
        "category an isthing, or pass fuse_stuff=False to score these segments separately."
    ),
    "volume_values": (
        "The {side} has the values {values}, and files of its format hold classes as often as "
        'objects. If each value is one object, pass encoding="instances". If they are classes, '
        'pass encoding="semantic" and background=0, and to score each lesion, components=True.'
    ),
    "class_maps": (
        "Both sides use the values {values} for the same regions, and those lie in several "
        'components, as in class maps. If they are classes, pass encoding="semantic", with '
        'background=0 if 0 is none of them. If each value is one object, pass encoding="instances".'
    ),
    "fourth_axis": (
        "The {side} is a binary 4-D NIfTI with no time unit. If its fourth axis has a mask for "
        'each class, select one with channel=. If it is time, pass dims=("i", "j", "k", "time").'
    ),
    "label_one": (
        "In {where}, the {side} has no 0, and 1 covers most of the border. If 1 is the background, "
        "open the {side} with background=1. If it is an object, pass background=0."
    ),
    "missing_background": (
        "The truth has no background: only NaN, negative or no-data values lie between its objects "
        "in {where}. If there is no object there, pass background=[0, -1], in which -1 stands for "
        "NaN too. If those pixels were not annotated, pass void=-1."
    ),
    "ids_from_zero": (
        "In {where}, the {side}'s 0 looks like an object, with negative or missing values around "
        "it. If its ids start at 0, open the {side} with background=-1. If 0 is the background and "
        "the rest was not annotated, pass void=-1."
    ),
    "negative_ids": (
        "The {side} has negative values in {where}, such as {values}. If they are ids that "
        "overflowed a signed type, convert the labels to the unsigned type of the same size, as "
        'with astype("uint16"). If they mean "not annotated", list them in void=.'
    ),
    "instance_zero": (
        "In {where}, a thing class of the truth has an instance 0 beside other instances, and no "
        "prediction matches it. If instance 0 marks a crowd, pass crowd_instance=0. If it is an "
        "object, pass crowds=False."
    ),
    "mask_padding": (
        "The truth has no pixel_mask, and in {where} a predicted segment lies below or to the "
        "right of all its masks, where there may be padding. Add the batch's pixel_values, or a "
        "pixel_mask that is 1 within each image's size. If nothing is padded, pass background=0."
    ),
    "outlying_value": (
        "The {side} has the value {value} in {where}, far from its other labels. If that is "
        "void, {reason}, pass void={value}, in a list with any other void values. If it is an "
        "object, pass void=[], or beside other void values, pass background= too."
    ),
    "different_truths": (
        "{first!r} and {second!r} were scored against different truths in {where}, or against one "
        "that was read in different ways. Evaluate both with the same truth and options. If the "
        "difference is meant, pass allow_different_truths=True."
    ),
    "repeated_epoch": (
        "Since result() was called, the same truths have been passed again in the same order. Call "
        "reset() between epochs. If they are other images, pass image_ids=."
    ),
    "only_classes": (
        "Every value of the {side} is below 256, so as label × 256 + instance all would be label "
        "0. Mapillary's 8-bit labels directory holds only classes: use its instances directory, or "
        'pass encoding="semantic". If all is indeed label 0, pass encoding="packed" and '
        "divisor=256."
    ),
    "bdd_task": (
        "The {side} has only the classes 1 to 8, with several segments each, as in BDD100K's "
        "instance and tracking bitmasks, whose class numbers differ from the panoptic ones. For "
        "those, open each side with background=0, category_map=[None, 31, 32, 35, 40, 34, 39, 37, "
        "33]. For panoptic class numbers, open the {side} with category_map=[None, *range(1, 41)]."
    ),
    "no_data_zero": (
        'The {side} marks 0 as "no data", which matters in {where}. If those pixels were not '
        "annotated, pass void=0. If 0 has its usual meaning, pass {usual}."
    ),
    "uncovered": (
        "No category of the truth says whether it is a thing (isthing), so in {where} it is "
        "unclear what lies outside the masks. If some categories are stuff, give each an isthing. "
        "Otherwise open the truth with background=0 if there is no object there, or with void=0 "
        "if those pixels were not annotated."
    ),
    "covered_object": (
        "Masks overlap in {where}, and no pixel is left of {count:#object} there. Open the {side} "
        'with overlap="smaller" to keep small objects on top, or overlap="last" to let later '
        "masks cover them."
    ),
    "all_crowds": (
        "Every truth mask is flagged as a crowd, so nothing would be scored. Some tools, such as "
        "CVAT, flag every brush mask. Open the truth with crowds=False to ignore the flag, or with "
        "crowds=True to keep it."
    ),
    "stuff_in_pieces": (
        "In {where}, the truth has several segments of the stuff class {names}, but the "
        "prediction's were fused, so it cannot match them. If the class is stuff, open the truth "
        "with fuse_stuff=True. If these are objects, set its isthing to 1."
    ),
    "binary_masks": (
        "The {side} has only one foreground value, {values}, and it forms several connected "
        "components in {where}: up to {most:,} in one image. If each component is an object, as in "
        "a binary mask, open the {side} with components=True. If they are all one object, pass "
        "components=False."
    ),
    "partial_spacing": (
        "The spacing of {where} is not known along every axis, so distances cannot be measured. "
        "Open the truth with spacing=, giving a size for each of {dims}."
    ),
    "mixed_spacing": (
        "Distances cannot be averaged over these images: unlike the others, {where} had no spacing "
        "or no unit. Open the truth with spacing=, which takes a row for each image."
    ),
    "mixed_tolerance": (
        "tolerance= needs one unit, but the spacing of {where} is in a different unit than the "
        "first image's. Open the truth with spacing=, which takes a row for each image."
    ),
    "unequal_sizes": "{about}{cause}",
    "other_grid": ('{about}{cause} {advice} If only a header is wrong, pass align="position".'),
    "other_coordinates": (
        "{about}Along {dim}, the truth has the coordinates {ours} and the prediction {theirs}. To "
        'compare the pixels that have the same coordinates, pass align="coordinate". To compare '
        'the arrays by index, for example after undoing a flip, pass align="position".'
    ),
    "other_windows": (
        "{about}Along {dim}, the truth's coordinates go from {ours} and the prediction's from "
        "{theirs}. Select the same on both sides. To compare the arrays by index, pass "
        'align="position".'
    ),
    "no_shared_pixels": (
        "{about}Along {dim}, the truth has the coordinates {ours} and the prediction {theirs}, so "
        'they share no pixel. Crop both to the same region, or pass align="position".'
    ),
    "other_slice": (
        "{about}The truth is the slice {ours} but the prediction is the slice {theirs}. Select "
        'the same on both sides, or pass align="position".'
    ),
    "void_listed": (
        "{about}The truth lists segment id {ids}, but that value is void. Number segments from 1."
    ),
    "unknown_category": (
        "The prediction uses {count:#category} that the truth does not define: {ids:200}. It "
        "does so in {where}. If these are a model's class indices, pass category_map= (a dict, "
        'a list, "position" or "cityscapes_train"). If one of them means "no object", pass '
        'background=; if "not annotated", void=.'
    ),
    "void_as_class": (
        "Class {value} is {meaning} in the truth, but a class in the prediction. Pass "
        "{meaning}={value} for both sides."
    ),
    "unlisted_id": (
        "{about}Segment id {ids} is in the pixels but not in the list of segments (segments_info)."
    ),
    "absent_id": "{about}Segment id {ids} is listed in the JSON but is not in its PNG.",
    "absent_id_to_write": (
        "{about}Segment id {ids} is listed in the JSON but is not in its PNG. If this is truth, "
        "pass is_truth=True."
    ),
    "conflicting_id": (
        "{about}Segment id {ids} is listed twice, with two categories. Correct the file, or pass "
        'protocol="panopticapi" to use the last entry, as the reference does.'
    ),
}

_WARNINGS = {
    "stale_area": (
        "The stated area is stale for {count:#truth segment} in {where}. Pixels were counted "
        "instead."
    ),
    "stale_area_id": "{about}The stated area of segment id {ids} is not its number of pixels.",
    "empty_segment": (
        "No pixels for {count:#listed truth segment} in {where}: cropped away, covered by other "
        "masks, or missing from a defective file."
    ),
    "dropped_segment": (
        "Dropped {count:#listed predicted segment} in {where} with no pixels: cropped away, "
        "covered by other masks, or missing from a defective file."
    ),
    "unlisted_pixels": (
        "The truth of {where} has pixels whose id it does not list. They are neither a segment "
        "nor void. Check the PNG directory and the encoding."
    ),
    "unlisted_category": (
        "The category list lacks {ids}, so the means leave out {count:#truth segment} in {where}."
    ),
    "last_listing": (
        "The last of two listed categories was used for {count:#{sided} segment} in {where}."
    ),
    "empty_shape": (
        "No pixels come from {count:#{sided} shape} in {where}: an empty segmentation, or a "
        "polygon of fewer than three points."
    ),
    "channels_overlap": (
        "The {side} has several classes on {pixels:#pixel} in {where}. The later channel was used, "
        "so scores may differ a little from those of a script that scores each channel alone."
    ),
    "class_indices": (
        "PQ is {pq:.3f}, but {agnostic:.3f} if classes are ignored. Are the predicted categories "
        "class indices? They fit the mapping {mapping:8}. If so, pass that as category_map=, or "
        '"position" if they are indices into the truth\'s category list.'
    ),
    "few_segments": "Too few segments, or in too few images, for a reliable score: {names:1000}.",
    "no_segments": "No segments at all: {names}.",
    "one_image": "One image gives no interval: resampling needs several. The bounds are NaN.",
    "dependent_frames": (
        "The frames of one sequence are not independent, so the interval bounds are NaN. Score "
        "several sequences."
    ),
    "rare_classes": (
        "{count} of {total} classes occur in fewer than {needed} {units}, so an interval for their "
        "mean would have too low a coverage. Its bounds are NaN in the group {groups}. Score more "
        "{units}, or select the common classes with sel(category=). Paired differences are not "
        "affected."
    ),
    "few_images": "Intervals from only {count} {unit}s are wide, with less reliable coverage.",
    "too_few_units": (
        "An interval for {score} needs at least {needed} {unit}s with something to score, got "
        "{count}. Its bounds are NaN."
    ),
}

_NOTES = {
    # Only stored results have these three.
    "note": "{text}",
    "truth_cut": "Scored only the pixels that the prediction covers too, in {where}.",
    "no_category_list": "The truth has no category list, so every class in the data counts.",
    "partly_covered": "The prediction covers only a part of {where}. The rest counts as missed.",
    "images_left_out": "Left out {count:#truth image} with no prediction: {images}.",
    "extra_images": "Ignored {count:#predicted image} with no truth: {images}.",
    "counted_once": "Counted {count:#repeated image} once: {images}.",
    "first_kept": (
        "Kept the first prediction of {count:#image} that another process predicted differently, "
        "as happens with a padded sampler: {images}."
    ),
    "last_kept": (
        "The prediction lists {count:#image} more than once: {images}. The last entry was used, "
        "as in the reference."
    ),
    "partly_scored": "Scored only {count:,} of the truth's {total:,} images.",
    "compared_by_id": (
        "The prediction's category list has other ids than the truth's for {names}. Ids were "
        "compared, as the reference does."
    ),
    "other_spacing": (
        "The two sides state different spacings in {where}. Sizes and distances use the truth's; "
        "to set another, open it with spacing=."
    ),
    "unmeasured_matches": (
        "These rules make {count:#new match} in {where}, so the mean distances are NaN. Call "
        'measure("distances") to add theirs.'
    ),
    "only_crowds": "Every truth thing is a crowd. Did an exporter flag all RLE masks with iscrowd?",
    "no_masks": (
        "No predicted masks for {where}, of {total:,}. Is this one process's share of the results?"
    ),
    "partly_annotated": (
        "{count:,} false positives touch no object, and the truth has only {total:,} objects. If "
        'it is only partly annotated, pass unmatched="ignore", which forgives those.'
    ),
    "binary_prediction": (
        "The prediction is a binary mask, and in {where} its separate pieces were scored as one "
        "object. To count stray pieces as false positives, open it with components=True."
    ),
    "repeated_truth": (
        "The truth of {count:#image} seems to have come before, and with no image_ids= it counts "
        "again. If a new epoch has begun, call reset() first."
    ),
    "unfused_stuff": (
        "A predicted stuff class has several segments in {where}, and they compete with one "
        "another. fuse_stuff=True joins them."
    ),
    "other_truth": "{first!r} and {second!r} were scored against different truth in {where}.",
    # Why the reference evaluator would not give the same numbers.
    "other_rules": "The reference computes {theirs}, as for COCO; this is {ours}.",
    "no_isthing": (
        "Without isthing, {count:#category} will count in All but in neither Things nor Stuff: "
        "{names}."
    ),
    "reference_splits_nothing": "The reference does not split segments into connected pieces.",
    "reference_takes_void": (
        "The reference would take what no truth mask covers for void, and forgive what is "
        'predicted there in {where}. protocol="panopticapi" does the same.'
    ),
    "reference_trusts_area": (
        "The reference trusts stale truth areas, which changes {count:#IoU} in {where}."
    ),
    "reference_misses_empty": (
        "The reference counts listed segments with no pixels as missed, which adds {count:#FN} "
        'in {where}. protocol="panopticapi" does the same.'
    ),
    "reference_sees_last_crowd": (
        "The reference sees only the last crowd of a class, which adds {count:#FP} in {where}. "
        'protocol="panopticapi" does the same.'
    ),
}

MESSAGES = {
    code: (severity, template)
    for severity, templates in (("error", _ERRORS), ("warning", _WARNINGS), ("note", _NOTES))
    for code, template in templates.items()
}
ADVISED_OPTIONS = {
    "no_prediction": ("pair_by",),
    "order_in_doubt": ("pair_by",),
    "names_clash": ("pair_by",),
    "names_clash_across": ("pair_by",),
    "frames_clash": ("pair_by",),
    "other_times": ("pair_by",),
    "renumbered_categories": ("category_map",),
    "class_zero": ("void", "background"),
    "bare_classes": ("encoding",),
    "unknown_stuff": ("fuse_stuff",),
    "volume_values": ("encoding", "background", "components"),
    "class_maps": ("encoding", "background"),
    "fourth_axis": ("channel", "dims"),
    "label_one": ("background",),
    "missing_background": ("background", "void"),
    "ids_from_zero": ("background", "void"),
    "negative_ids": ("void",),
    "instance_zero": ("crowd_instance", "crowds"),
    "outlying_value": ("void",),
    "only_classes": ("encoding", "divisor"),
    "bdd_task": ("background", "category_map"),
    "no_data_zero": ("void", "background"),
    "uncovered": ("void", "background"),
    "covered_object": ("overlap",),
    "all_crowds": ("crowds",),
    "stuff_in_pieces": ("fuse_stuff",),
    "binary_masks": ("components",),
    "partial_spacing": ("spacing",),
    "mixed_spacing": ("spacing",),
    "mixed_tolerance": ("spacing",),
    "other_grid": ("align",),
    "other_coordinates": ("align",),
    "other_windows": ("align",),
    "no_shared_pixels": ("align",),
    "other_slice": ("align",),
    "unknown_category": ("void", "background", "category_map"),
    "void_as_class": ("void", "background"),
}
"""The read and pairing options that each error recommends. The CLI prints them as flags."""
_PLURALS = {"category": "categories", "class": "classes", "new match": "new matches"}


class _Formatter(Formatter):
    def format_field(self, value: Any, spec: str) -> str:
        if spec.startswith("#"):
            return format_count(value, spec[1:], _PLURALS.get(spec[1:]))
        if isinstance(value, list | tuple):
            return format_truncated_list(value, len(value), int(spec or 5)) or "none"
        return super().format_field(value, spec)


def is_about_one_image(code: str, images: Sequence[Any]) -> bool:
    """Whether findings with this `code` are created once per image."""
    return len(images) == 1 and MESSAGES[code][1].startswith("{about}")


def format_message(
    template: str, side: str | None, images: Sequence[Any], details: Mapping[str, Any]
) -> str:
    noun = "prediction" if side == "pred" else side or "data"
    image_list = format_truncated_list(images, len(images))
    text = _Formatter().format(
        template,
        side=noun,
        sided="predicted" if side == "pred" else "truth",
        inside=f"In the {noun}: " if side else "",
        images=images,
        where=f"{format_count(len(images), 'image')} ({image_list})",
        about=f"Image {images[0]}: " if images else "",
        **details,
    )
    return escape_control_characters(text)
