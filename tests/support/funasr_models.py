"""Small random models of Paraformer's and emotion2vec's architectures, saved as FunASR's are."""

import json
from pathlib import Path

import yaml

CHARACTERS = [chr(code) for code in range(0x4E00, 0x4E40)]
EMOTIONS = ["生气/angry", "unuse_0", "开心/happy", "中立/neutral", "难过/sad", "<unk>"]

_LAYERS = {"attention_heads": 2, "linear_units": 32, "num_blocks": 2, "kernel_size": 11}
_DECODER = _LAYERS | {"att_layer_num": 2, "sanm_shfit": 0}
PARAFORMER = {
    "model": "SeacoParaformer",
    "model_conf": {"ctc_weight": 0.0, "predictor_bias": 1, "inner_dim": 32, "NO_BIAS": 3},
    "frontend": "WavFrontend",
    "frontend_conf": {"n_mels": 80, "lfr_m": 7, "lfr_n": 6, "dither": 0.0},
    "encoder": "SANMEncoder",
    "encoder_conf": _LAYERS | {"output_size": 32, "input_layer": "pe"},
    "predictor": "CifPredictorV3",
    "predictor_conf": {
        "idim": 32,
        "l_order": 1,
        "r_order": 1,
        "tail_threshold": 0.45,
        "upsample_times": 3,
        "upsample_type": "cnn_blstm",
    },
    "decoder": "ParaformerSANMDecoder",
    "decoder_conf": _DECODER,
    "seaco_decoder": "ParaformerSANMDecoder",
    "seaco_decoder_conf": _DECODER | {"use_output_layer": False, "wo_input_layer": True},
}

_UNUSED_IN_INFERENCE = dict.fromkeys(
    "start_drop_path_rate end_drop_path_rate encoder_dropout post_mlp_drop attention_dropout "
    "activation_dropout dropout_input prenet_layerdrop prenet_dropout input_dropout".split(),
    0.0,
)
_AUDIO_ENCODER = {
    "feature_encoder_spec": "[(16, 10, 5), (16, 8, 8), (16, 8, 8)]",
    "extractor_mode": "layer_norm",
    "local_grad_mult": 1.0,
    "alibi_scale": 1.0,
    "alibi_max_pos": None,
    "conv_pos_width": 9,
    **dict.fromkeys(("prenet_depth", "model_depth", "conv_pos_depth"), 1),
    **dict.fromkeys(("num_extra_tokens", "num_alibi_heads", "conv_pos_groups"), 2),
    **dict.fromkeys(("use_alibi_encoder", "init_extra_token_zero", "learned_alibi_scale"), True),
    **dict.fromkeys(("learned_alibi", "conv_pos_pre_ln", "learned_alibi_scale_per_layer"), False),
    "learned_alibi_scale_per_head": True,
    "decoder": {
        **dict.fromkeys(("decoder_layers", "decoder_groups", "projection_layers"), 1),
        **{"decoder_dim": 8, "decoder_kernel": 3, "projection_ratio": 2.0},
    },
}
EMOTION2VEC = {
    "model": "Emotion2vec",
    "model_conf": {
        **{"embed_dim": 32, "num_heads": 2, "depth": 1, "mlp_ratio": 2.0},
        **{"norm_eps": 1e-5, "norm_affine": True, "normalize": True},
        **_UNUSED_IN_INFERENCE,
        "modalities": {"audio": _AUDIO_ENCODER | _UNUSED_IN_INFERENCE},
    },
}


def save_model(config, tokens, folder=Path("model")):
    """Write the model's folder, and return FunASR's own model and its weights."""
    import torch
    from funasr import AutoModel

    folder.mkdir()
    config = config | {"tokenizer": "CharTokenizer", "tokenizer_conf": {"unk_symbol": "<unk>"}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "tokens.json").write_text(json.dumps(tokens))
    files = {
        "init_param": "model.pt",
        "config": "config.yaml",
        "tokenizer_conf": {"token_list": "tokens.json"},
    }
    (folder / "configuration.json").write_text(json.dumps({"file_path_metas": files}))
    # Not FunASR's default seed, so these differ from the weights of a model that failed to load.
    network = AutoModel(model=str(folder), device="cpu", ncpu=1, seed=1, disable_update=True)
    torch.save(weights := network.model.state_dict(), folder / "model.pt")
    return network, weights
