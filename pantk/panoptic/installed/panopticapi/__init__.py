"""What `import panopticapi` finds after `pantk.panoptic.install()`."""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)  # the original's other modules, if it is installed
