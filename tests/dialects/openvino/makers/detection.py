"""Boxes, regions and proposals."""

import numpy as np

from tests.dialects.openvino.cases import (
    Case,
    flag,
    floats,
    ints,
    makes,
    shape,
    sizes,
)


@makes("NonMaxSuppression NMSRotated")
def suppression(r, op):
    n, boxes, classes = sizes(r, 3)
    rotated = op == "NMSRotated"
    opset = 13 if rotated else r.choice([1, 3, 4, 5, 9])
    operands = [floats(n, boxes, 4 + rotated), floats(n, classes, boxes), r.randint(1, 6), 0.5, 0.0]
    return Case(opset, operands, {"output_type": "i32"} if opset > 1 else {}, 3 if opset > 4 else 1)


@makes("MatrixNms MulticlassNms")
def class_suppression(r, op):
    n, boxes, classes = sizes(r, 3)
    attributes = {
        "output_type": "i32",
        "keep_top_k": r.choice([-1, 3]),
        "nms_top_k": r.choice([-1, 2]),
    }
    return Case(r.choice([8, 9]), [floats(n, boxes, 4), floats(n, classes, boxes)], attributes, 3)


@makes("ROIPooling PSROIPooling DeformablePSROIPooling ROIAlign ROIAlignRotated")
def regions(r, op):
    count, height, width = sizes(r, 3)
    image, attributes = floats(2, 12, 6, 7), {"spatial_scale": 1}
    if "Align" in op:
        attributes |= {"pooled_h": height, "pooled_w": width, "sampling_ratio": 2, "mode": "avg"}
        return Case(15, [image, floats(count, 4 + ("Rotated" in op)), ints(count)], attributes)
    if op == "ROIPooling":
        attributes |= {"pooled_h": height, "pooled_w": width, "method": "max"}
        if flag(r):
            boxes = [
                [r.randrange(2), *[r.uniform(-0.2, 1.2) for _ in "ltrb"]] for _ in range(count)
            ]
            return Case(2, [image, np.float32(boxes)], attributes | {"method": "bilinear"})
    else:
        attributes |= {"output_dim": 3, "group_size": 2, "spatial_bins_x": 1, "spatial_bins_y": 1}
        attributes["mode"] = "average" if op == "PSROIPooling" else "bilinear_deformable"
    return Case(2, [image, floats(count, 5)], attributes)


@makes("PriorBox PriorBoxClustered")
def priors(r, op):
    attributes = {"offset": 0.5, "step": 8, "variance": [0.1]}
    if op == "PriorBoxClustered":
        attributes |= dict.fromkeys(["width", "height"], shape(r))
    else:
        attributes |= {"aspect_ratio": r.sample([0.5, 1, 2, 3], r.randint(0, 3)), "flip": flag(r)}
        attributes |= {"min_size": shape(r), "max_size": [9] * flag(r), "scale_all_sizes": flag(r)}
        if flag(r):
            attributes |= {
                "fixed_size": [4, 8],
                "density": sizes(r, 2),
                "fixed_ratio": [1] * flag(r),
            }
    return Case(r.choice([1, 8]), [sizes(r, 2), [64, 64]], attributes)


@makes("DetectionOutput")
def detection_output(r, op):
    n, boxes, classes = sizes(r, 3, 2)
    shared, normalized, encoded = flag(r), flag(r), flag(r)
    attributes = {
        "num_classes": classes,
        "keep_top_k": r.choice([-1, 7]),
        "top_k": r.choice([-1, 3]),
    }
    attributes |= {"share_location": shared, "normalized": normalized, "nms_threshold": 0.5}
    operands = [floats(n, boxes * 4 * (1 if shared else classes)), floats(n, boxes * classes)]
    operands.append(floats(1, 2 - encoded, boxes * (5 - normalized)))
    return Case(r.choice([1, 8]), operands, attributes | {"variance_encoded_in_target": encoded})


@makes("Proposal")
def proposal(r, op):
    (n, h, w), opset = sizes(r, 3), r.choice([1, 4])
    attributes = {
        "base_size": 16,
        "pre_nms_topn": 9,
        "post_nms_topn": r.randint(1, 6),
        "min_size": 1,
    }
    attributes |= {"nms_thresh": 0.5, "feat_stride": 16, "ratio": [1], "scale": [8, 16]}
    return Case(
        opset, [floats(n, 4, h, w), floats(n, 8, h, w), floats(3)], attributes, 1 + opset // 4
    )


@makes("RegionYolo")
def region_yolo(r, op):
    attributes = {"coords": 4, "classes": 2, "num": 3, "mask": [0, 1], "axis": 1}
    attributes |= {"end_axis": r.choice([2, 3, -1]), "do_softmax": flag(r)}
    return Case(1, [floats(2, 21 if attributes["do_softmax"] else 14, *sizes(r, 2))], attributes)


@makes("ReorgYolo")
def reorg_yolo(r, op):
    return Case(2, [floats(1, 8, *[2 * size for size in sizes(r, 2)])], {"stride": 2})


@makes("GenerateProposals ExperimentalDetectronGenerateProposalsSingleImage")
def generate_proposals(r, op):
    n, a, h, w = sizes(r, 4)
    attributes = {"min_size": 0, "nms_threshold": 0.5, "pre_nms_count": 9, "post_nms_count": 4}
    if op == "GenerateProposals":
        operands = [floats(n, 3), floats(h, w, a, 4), floats(n, 4 * a, h, w), floats(n, a, h, w)]
        return Case(9, operands, attributes | {"roi_num_type": "i32"}, 3)
    operands = [floats(3), floats(h * w * a, 4), floats(4 * a, h, w), floats(a, h, w)]
    return Case(6, operands, attributes, 2)


@makes("ExperimentalDetectronDetectionOutput")
def detectron_output(r, op):
    count, classes, most = sizes(r, 3)
    attributes = {"num_classes": classes, "max_detections_per_image": most, "post_nms_count": 5}
    operands = [floats(count, 4), floats(count, 4 * classes), floats(count, classes), floats(1, 3)]
    return Case(6, operands, attributes | {"deltas_weights": [1, 1, 1, 1]}, 3)


@makes("ExperimentalDetectronPriorGridGenerator")
def detectron_grid(r, op):
    operands = [floats(r.randint(1, 4), 4), floats(1, *sizes(r, 3)), floats(1, 3, 32, 32)]
    return Case(6, operands, {"flatten": flag(r), "h": 0, "w": 0, "stride_x": 4, "stride_y": 4})


@makes("ExperimentalDetectronROIFeatureExtractor")
def detectron_features(r, op):
    attributes = {"output_size": r.randint(1, 4), "sampling_ratio": 2, "pyramid_scales": [4, 8]}
    return Case(
        6, [floats(r.randint(1, 4), 4), floats(1, 3, 8, 8), floats(1, 3, 4, 4)], attributes, 2
    )


@makes("ExperimentalDetectronTopKROIs")
def detectron_top(r, op):
    return Case(6, [floats(5, 4), floats(5)], {"max_rois": r.randint(1, 7)})
