// Runs a TorchScript detector that ends in boxops.multiclass_nms, without Python.
// boxops has no header: linking it registers the ops that the model calls.
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <cstdio>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

// Reads what torch.save(tensor, path) wrote.
at::Tensor load_tensor(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  return torch::jit::pickle_load(bytes).toTensor();
}

void print(const c10::ivalue::TupleElements& detections) {
  const at::Tensor boxes = detections[0].toTensor(), scores = detections[1].toTensor();
  const at::Tensor labels = detections[2].toTensor(), counts = detections[4].toTensor();
  std::puts("image label score x1 y1 x2 y2");
  for (int image = 0; image < counts.size(0); ++image) {
    for (int slot = 0; slot < counts[image].item<int>(); ++slot) {
      std::printf("%d %d %.9g", image, labels[image][slot].item<int>(),
                  scores[image][slot].item<double>());
      for (int i = 0; i < 4; ++i) std::printf(" %.9g", boxes[image][slot][i].item<double>());
      std::puts("");
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s MODEL.pt IMAGES.pt\n", argv[0]);
    return 2;
  }
  try {
    const c10::InferenceMode no_gradients;
    torch::jit::Module model = torch::jit::load(argv[1]);
    print(model.forward({load_tensor(argv[2])}).toTupleRef().elements());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
