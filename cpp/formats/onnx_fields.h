#pragma once

#include <cstdint>

// The field numbers of onnx.proto, by message.
namespace ontrain::onnx {

struct ModelField {
  enum : uint8_t { kIrVersion = 1, kProducerName = 2, kGraph = 7, kOpset = 8, kMetadata = 14, kFunction = 25 };
};

struct OpsetField {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
};

struct MetadataField {
  enum : uint8_t { kKey = 1, kValue = 2 };
};

struct GraphField {
  enum : uint8_t {
    kNode = 1,
    kName = 2,
    kInitializer = 5,
    kInput = 11,
    kOutput = 12,
    kValueInfo = 13,
    kSparseInitializer = 15
  };
};

struct FunctionField {
  enum : uint8_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kAttributeName = 6,
    kNode = 7,
    kOpset = 9,
    kDomain = 10,
    kAttributeDefault = 11,
    kOverload = 13
  };
};

struct NodeField {
  enum : uint8_t {
    kInput = 1,
    kOutput = 2,
    kName = 3,
    kOpType = 4,
    kAttribute = 5,
    kDomain = 7,
    kOverload = 8,
    kMetadata = 9
  };
};

struct AttributeField {
  enum : uint8_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kTensors = 10,
    kGraphs = 11,
    kType = 20,
    kReference = 21,
    kSparseTensor = 22
  };
};

struct TensorField {
  enum : uint8_t {
    kDims = 1,
    kType = 2,
    kFloatData = 4,
    kInt32Data = 5,
    kInt64Data = 7,
    kName = 8,
    kRawData = 9,
    kDoubleData = 10,
    kUint64Data = 11,
    kExternalData = 13,
    kDataLocation = 14
  };
};

struct SparseTensorField {
  enum : uint8_t { kValues = 1, kIndices = 2, kDims = 3 };
};

struct ValueInfoField {
  enum : uint8_t { kName = 1, kType = 2 };
};

struct TypeField {
  enum : uint8_t { kTensor = 1 };
};

struct TensorTypeField {
  enum : uint8_t { kElementType = 1, kShape = 2 };
};

struct ShapeField {
  enum : uint8_t { kDimension = 1 };
};

struct DimensionField {
  enum : uint8_t { kSize = 1, kSymbol = 2 };
};

}  // namespace ontrain::onnx
