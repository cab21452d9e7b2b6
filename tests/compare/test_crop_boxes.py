"""A crop whose box is an input must not hide a change in the image."""

import numpy as np
import pytest

import tracer
from tests.models import save


@pytest.mark.parametrize(
    ("image", "verdict"),
    [("Relu(x)", "different"), ("Mul(x, two)", "different"), ("Div(twice, two)", "same")],
)
def test_a_change_ahead_of_a_crop(tmp_path, image, verdict):
    def cropper(name, image):
        text = f"""g (float[4,4] x, float[4] box) => (y) {{
            twice = Add(x, x)
            image = {image}
            y = Resize<coordinate_transformation_mode="tf_crop_and_resize">(image, box, "", size)
        }}"""
        return save(tmp_path / name, text, size=np.array([3, 3]), two=np.array(2, "float32"))

    assert tracer.diff(cropper("a", "Identity(x)"), cropper("b", image)).verdict == verdict
