"""Download a SmolLM2 model and write it as GGUF (Q8_0), without torch.

pip install gguf huggingface_hub
python bench/llama/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download


def describe(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    numbers = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(numbers, key=numbers.get))
    writer.add_token_types([3 if n in special else 1 for n in range(len(numbers))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    raw = np.memmap(folder / "model.safetensors", mode="r")
    body = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    for name, tensor in json.loads(raw[8:body].tobytes()).items():
        if name == "__metadata__":
            continue
        if tensor["dtype"] != "BF16":
            sys.exit(f"{name} is {tensor['dtype']}, and only BF16 is read.")
        start, end = (body + offset for offset in tensor["data_offsets"])
        bits = np.asarray(raw[start:end]).view("<u2").astype("<u4") << 16
        values = bits.view("<f4").reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the RoPE halves.
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        target = names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 2:
            q8 = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(target, gguf.quantize(values, q8), raw_dtype=q8)
        else:
            writer.add_tensor(target, values)


def main(model: str, target: str) -> None:
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    describe(writer, folder, config)
    add_tensors(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
