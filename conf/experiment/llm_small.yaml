description: Prefill and decode of a small language model, for torch, onnxruntime, openvino and ctranslate2
params:
  prompt_tokens: 128
  new_tokens: 16
benchmarks:
  smollm2:
    llm: HuggingFaceTB/SmolLM2-135M-Instruct
    args: {prompt_tokens: "${prompt_tokens}", new_tokens: "${new_tokens}"}
