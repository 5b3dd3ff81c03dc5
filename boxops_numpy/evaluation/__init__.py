"""How good detections are, and why they fail: COCO and VOC metrics from arrays or files."""
