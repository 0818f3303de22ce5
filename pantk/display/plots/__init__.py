"""One module per plot. Each draws a table on the axes `ax`, or on a new figure."""

from .breakdown import draw_breakdown as draw_breakdown
from .breakdown import draw_model_breakdown as draw_model_breakdown
from .canvas import apply_width as apply_width
from .confusion import draw_confusion as draw_confusion
from .curve import draw_curve as draw_curve
from .dataset import draw_dataset as draw_dataset
from .differences import draw_differences as draw_differences
from .gallery import draw_gallery as draw_gallery
from .image import draw_image as draw_image
from .iou import draw_iou_distribution as draw_iou_distribution
from .losses import draw_losses as draw_losses
from .losses import draw_model_losses as draw_model_losses
from .per_class import draw_per_class as draw_per_class
from .sq_rq import draw_sq_rq as draw_sq_rq
from .sweep import draw_model_sweeps as draw_model_sweeps
from .sweep import draw_score_sweeps as draw_score_sweeps
from .tracks import draw_tracks as draw_tracks
