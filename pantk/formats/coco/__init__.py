"""COCO JSON files, with PNG label maps or with masks."""
