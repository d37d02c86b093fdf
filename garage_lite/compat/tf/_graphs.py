"""What to tell a user who asks for a part of TensorFlow 1's graphs."""

NO_GRAPHS = (
    "There are no TensorFlow 1 graphs here. For tensors, call the network that to_core() gives, "
    "as in policy.to_core()(observations). For layers of your own, pass a Keras model as network= "
    "to a class of garage_lite.tf."
)

_GRAPH_MEMBERS = frozenset(
    {
        "build",
        "clone_model",
        "distribution",
        "encoder_distribution",
        "input",
        "inputs",
        "latent_mean",
        "latent_std_param",
        "model",
        "network_input_spec",
        "network_output_spec",
        "networks",
        "output",
        "outputs",
        "q_vals",
    }
)


def is_graph_member(name: str) -> bool:
    """Whether garage's networks had this attribute only to build or to expose a graph."""
    return name in _GRAPH_MEMBERS or name.endswith("_sym")
