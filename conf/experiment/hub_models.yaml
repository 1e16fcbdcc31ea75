description: A text encoder and an image classifier from Hugging Face, for torch, onnxruntime and openvino
benchmarks:
  minilm:
    hub: sentence-transformers/all-MiniLM-L6-v2
    args: {sequence: 128}
  resnet50:
    hub: microsoft/resnet-50
    args: {image_size: 224}
