"""Draw a run's curve, film its policy and export it. It needs the plot, video and onnx extras."""

import garage_lite

run = garage_lite.train("ppo", "CartPole-v1", seed=1).folder
garage_lite.plot(run, run / "curve.png")
garage_lite.play(run, run / "film.gif")
garage_lite.export(run, run / "policy.onnx")
