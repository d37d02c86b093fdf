import numpy as np
import pytest

from garage_lite.core import ConfigError, EnvError
from garage_lite.envs.wrappers import Grayscale, Resize, StackFrames, TransposeImage
from garage_lite.spaces import Box, Discrete, Image
from tests.envs.helpers import Counter, Still


def showing(frame):
    return Still(frame, Box(0, 255, frame.shape, frame.dtype))


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def test_transposing_a_picture_that_is_not_square():
    frame = noise(6, 8, 3)
    env = TransposeImage(showing(frame))
    assert (env.observation_space.shape, env.observation_space.image_format) == ((3, 6, 8), "NCHW")
    for observation in (env.reset()[0], env.step(0)[0]):
        np.testing.assert_equal(observation, np.moveaxis(frame, 2, 0))


@pytest.mark.parametrize("layout", [lambda env: env, TransposeImage])
def test_gray_is_the_luma(layout):
    frame = np.zeros((5, 6, 3), np.uint8)
    frame[0, :4] = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]]
    gray = Grayscale(layout(showing(frame))).reset()[0]
    assert (gray.shape, gray.dtype) == ((5, 6), np.uint8)
    assert gray[0].tolist() == [76, 150, 29, 255, 0, 0]


@pytest.mark.parametrize("channels", [(), (1,), (3,), (12,)])
def test_resizing_averages_areas(channels):
    pytest.importorskip("cv2")
    frame = noise(6, 8, *channels)
    expected = frame.reshape(3, 2, 4, 2, *channels).mean(axis=(1, 3))
    env = Resize(showing(frame), width=4, height=3)
    assert env.observation_space.shape == (3, 4, *channels)
    np.testing.assert_allclose(env.reset()[0], expected, atol=0.5)
    if channels:
        env = Resize(TransposeImage(showing(frame)), 4, 3)
        assert env.observation_space.image_format == "NCHW"
        np.testing.assert_allclose(env.reset()[0], np.moveaxis(expected, 2, 0), atol=0.5)


class Noise(Counter):
    def step(self, action):
        return self.observation_space.sample(), 0, False, False, {}


@pytest.mark.parametrize(
    ("shape", "axis", "join", "image_format"),
    [
        ((5, 6), None, lambda frames: np.stack(frames, 2), "NHWC"),
        ((5, 6), 2, lambda frames: np.stack(frames, 2), "NHWC"),
        ((5, 6), -1, lambda frames: np.stack(frames, 2), "NHWC"),
        ((5, 6), 0, np.stack, "NCHW"),
        ((5, 6, 3), None, lambda frames: np.concatenate(frames, 2), "NHWC"),
        ((3, 5, 6), None, np.concatenate, "NCHW"),
        ((5,), None, np.concatenate, None),
    ],
)
def test_frames_are_stacked_oldest_first(shape, axis, join, image_format):
    env, bare = StackFrames(Noise(shape), 3, axis), Noise(shape)
    space = env.observation_space
    assert (space.image_format, space.stacked_frames) == (image_format, 3 if image_format else 1)
    env.env.observation_space.seed(0)
    bare.observation_space.seed(0)
    for _ in range(2):
        frames = [bare.reset()[0]] * 3
        np.testing.assert_equal(env.reset()[0], join(frames))
        for _ in range(4):
            frames.append(bare.step(0)[0])
            observation = env.step(0)[0]
            np.testing.assert_equal(observation, join(frames[-3:]))
            assert observation in space
            observation[...] = 0  # The caller's changes must not reach the next stack.


@pytest.mark.parametrize("space", [Box(0, 255, (6, 8, 3), np.uint8), Image((6, 8, 3))])
def test_the_kind_of_space_and_its_layout_pass_through(space):
    env = TransposeImage(StackFrames(Grayscale(Still(noise(6, 8, 3), space)), 4))
    result = env.observation_space
    assert type(result) is type(space)
    assert (result.shape, result.image_format, result.stacked_frames) == ((4, 6, 8), "NCHW", 4)


def test_a_frame_of_the_wrong_shape_is_not_broadcast():
    env = StackFrames(Still(np.zeros(1), Box(0, 1, (3,))), 2)
    with pytest.raises(EnvError, match=r"\(1,\).*\(3,\)"):
        env.reset()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Grayscale(Counter((6, 8))), "RGB"),
        (lambda: Grayscale(StackFrames(Counter((6, 8)), 3)), "single RGB"),
        (lambda: Grayscale(Still(0, Discrete(2))), "in a Box"),
        (lambda: TransposeImage(Counter((6, 8))), "height, width, channels"),
        (lambda: TransposeImage(TransposeImage(Counter((6, 8, 3)))), "NCHW"),
        (lambda: Resize(Counter((6,)), 2, 2), "two or three axes"),
        (lambda: Resize(Counter((6, 8)), 0, 2), "width"),
        (lambda: StackFrames(Counter((6, 8)), 0), "n_frames"),
        (lambda: StackFrames(Counter((6, 8)), 2, axis=1), "axis must be 0 or 2"),
        (lambda: StackFrames(TransposeImage(Counter((6, 8, 3))), 2, axis=2), "axis must be 0"),
    ],
)
def test_frames_that_do_not_fit_are_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()
