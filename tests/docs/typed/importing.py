import garage_lite
from garage_lite.envs import GymEnv

policy = garage_lite.import_sb3("model.zip", "CartPole-v1", "runs/imported", vec_normalize=False)
action, _ = policy.get_action(GymEnv("CartPole-v1").reset()[0], deterministic=True)
garage_lite.export("runs/imported", "policy.onnx")
garage_lite.train("ppo", "CartPole-v1", steps=2048, config={"init_from": "runs/imported"})
