"""The real architectures of Qwen2-Audio and Qwen Omni, tiny and with random weights."""

import json

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    PreTrainedTokenizerFast,
    Qwen2AudioConfig,
    Qwen2AudioForConditionalGeneration,
    Qwen2AudioProcessor,
    WhisperFeatureExtractor,
)

WINDOW_SECONDS = 1
CONTROL_TOKENS = "<|endoftext|> <|im_start|> <|im_end|> <|AUDIO|> <|audio_bos|> <|audio_eos|>"


def tiny_tokenizer(texts):
    """Any text can be spelt in bytes. Each line or JSON field of `texts` is one token."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r'(\{|, )"\w+": "[^"]*"|\n'), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        special_tokens=CONTROL_TOKENS.split(),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*texts, "You are a helpful assistant.\nassistant\n"], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|endoftext|>", pad_token="<|endoftext|>"
    )


def save_tiny_model(folder, texts=(), seed=0, layers=1, dtype=torch.float32):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    tokenizer = tiny_tokenizer(texts)
    config = Qwen2AudioConfig(
        audio_config={
            "model_type": "qwen2_audio_encoder",
            "num_mel_bins": 16,
            "d_model": 16,
            "encoder_layers": 1,
            "encoder_attention_heads": 2,
            "encoder_ffn_dim": 32,
            "max_source_positions": 50 * WINDOW_SECONDS,
            "initializer_range": 0.2,
        },
        text_config={
            "model_type": "qwen2",
            "vocab_size": len(tokenizer),
            "hidden_size": 128,
            "intermediate_size": 256,
            "initializer_range": 0.06,
            "num_hidden_layers": layers,
            "num_attention_heads": 4,
            "num_key_value_heads": 4,
            "max_position_embeddings": 4096,
        },
        audio_token_index=tokenizer.convert_tokens_to_ids("<|AUDIO|>"),
    )
    network = Qwen2AudioForConditionalGeneration(config)
    # At the usual size of these, which an adapter leaves alone, no token could become likely.
    torch.nn.init.normal_(network.get_input_embeddings().weight, std=2)
    torch.nn.init.normal_(network.get_output_embeddings().weight, std=0.2)
    torch.nn.init.normal_(network.model.multi_modal_projector.linear.weight, std=0.25)
    # As a chat model's own settings do, these ask for sampling.
    network.generation_config.update(do_sample=True, temperature=0.7, repetition_penalty=1.1)
    network.to(dtype).save_pretrained(folder)
    features = WhisperFeatureExtractor(feature_size=16, chunk_length=WINDOW_SECONDS)
    Qwen2AudioProcessor(features, tokenizer).save_pretrained(folder)
    return folder


def save_random_adapter(folder, model, seed):
    from peft import LoraConfig, get_peft_model

    network = Qwen2AudioForConditionalGeneration.from_pretrained(model)
    torch.manual_seed(seed)
    config = LoraConfig(target_modules=["o_proj"], init_lora_weights=False, lora_alpha=256)
    get_peft_model(network, config).save_pretrained(folder)
    return folder


OMNI_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
    "{% if turn.content is string %}{{ turn.content }}{% else %}{% for part in turn.content %}"
    "{% if part.type == 'audio' %}<|audio_bos|><|AUDIO|><|audio_eos|>"
    "{% else %}{{ part.text }}{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
OMNI_TOKENS = {
    "audio_token": "<|AUDIO|>",
    "audio_bos_token": "<|audio_bos|>",
    "audio_eos_token": "<|audio_eos|>",
    "image_token": "<|IMAGE|>",
    "video_token": "<|VIDEO|>",
    "vision_bos_token": "<|vision_bos|>",
    "vision_eos_token": "<|vision_eos|>",
}


def save_tiny_omni(folder, family, replies, dtype=torch.float32):
    """Qwen2_5Omni or Qwen3OmniMoe, laid out as on the hub. It can say only one of `replies`."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=tiny_tokenizer([]).backend_tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        extra_special_tokens=OMNI_TOKENS,
    )
    tokenizer.add_tokens(replies)
    token = tokenizer.convert_tokens_to_ids
    sizes = {"hidden_size": 32, "intermediate_size": 32}
    text = {"vocab_size": len(tokenizer), "num_hidden_layers": 1, "tie_word_embeddings": False}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.2}
    text["rope_parameters"] = {"rope_type": "default", "mrope_section": [4, 2, 2]}
    audio = {"num_mel_bins": 16, "d_model": 16, "encoder_layers": 1, "encoder_ffn_dim": 16}
    audio |= {"encoder_attention_heads": 2, "output_dim": 32, "initializer_range": 0.3}
    if family == "Qwen3OmniMoe":
        text |= {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
        audio["downsample_hidden_size"] = 8
    thinker = {
        "text_config": text | sizes,
        "audio_config": audio,
        "vision_config": {"depth": 1, "num_heads": 2, "out_hidden_size": 32, **sizes},
        "audio_token_id": token("<|AUDIO|>"),
        "image_token_id": token("<|IMAGE|>"),
        "video_token_id": token("<|VIDEO|>"),
        "audio_start_token_id": token("<|audio_bos|>"),
        "vision_start_token_id": token("<|vision_bos|>"),
        "initializer_range": 0.2,
    }
    config = getattr(transformers, f"{family}Config")(
        thinker_config=thinker, enable_audio_output=False
    )
    network = getattr(transformers, f"{family}ForConditionalGeneration")(config)
    _limit_replies(network.thinker, token(replies), tokenizer.eos_token_id)
    network.to(dtype)
    # As on the hub, the configuration asks for the talker. Loading its weights would fail.
    network.config.enable_audio_output = True
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    WhisperFeatureExtractor(feature_size=16, chunk_length=WINDOW_SECONDS).save_pretrained(folder)
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": OMNI_TEMPLATE}))
    return folder


def _limit_replies(network, replies, end):
    """The last two dimensions say whether a token is a reply. The random rest choose the reply."""
    embeddings = network.get_input_embeddings().weight.data
    head = network.get_output_embeddings().weight.data
    embeddings[:, -2:] = torch.tensor([20.0, 0])
    embeddings[replies, -2:] = torch.tensor([0, 20.0])
    head[:, -2:] = 0
    head[replies, -2] = head[end, -1] = 2
