#include "cases.h"

namespace ontrain::lowering {
namespace {

void AddViewCases(Cases& cases) {
  AddCases(cases, {"Reshape"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1);
    Shape target = Permute(shape, m.DrawPermutation(std::ssize(shape)));
    target[0] = -1;
    return m.Op(op, {m.Data(shape), m.Ints(m.Coin() ? target : Shape{0, -1})});
  });
  AddCases(cases, {"Flatten"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1);
    return m.Op(op, {m.Data(shape)}, {{"axis", m.DrawAxis(shape)}});
  });
  AddCases(cases, {"Squeeze"}, [](ModelBuilder& m, Id op) {
    return m.Op(op, {m.Op("Unsqueeze", {m.Data(m.DrawShape(1)), m.Ints({-1, 0})}), m.Coin() ? m.Ints({0}) : ""});
  });
  AddCases(cases, {"Expand"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape();
    return m.Op(op, {m.Data(m.DrawBroadcast(shape)), m.Ints(m.DrawBroadcast(shape))});
  });
  AddCases(cases, {"Tile"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1, 3);
    return m.Op(op, {m.Data(shape), m.Ints(m.DrawList(std::ssize(shape), 1, 3))});
  });
  AddCases(cases, {"Slice"}, [](ModelBuilder& m, Id op) {
    const Shape steps = {m.Draw(1, 3), -m.Draw(1, 3)};
    return m.Op(op, {m.Data(m.DrawList(3, 2, 6)), m.Ints({m.Draw(-7, 1), m.Draw(-2, 7)}),
                     m.Ints({m.Draw(-1, 7), m.Draw(-8, 0)}), m.Ints({m.Draw(0, 1), -1}), m.Ints(steps)});
  });
  AddCases(cases, {"Split", "com.microsoft.SplitTraining"}, [](ModelBuilder& m, Id op) {
    const Name x = m.Data({2, 5, 3});
    const int64_t first = m.Draw(0, 4);
    if (m.Coin()) return m.Node(op, {x}, {{"axis", 1}, {"num_outputs", 3}}, 3);
    return m.Node(op, {x, m.Ints({first, 1, 4 - first})}, {{"axis", -2}}, 3);
  });
  AddCases(cases, {"Concat", "com.microsoft.ConcatTraining"}, [](ModelBuilder& m, Id op) {
    Shape shape = m.DrawShape(1);
    const int64_t axis = m.Draw(0, std::ssize(shape) - 1);
    const Name repeated = m.Data(shape);
    shape[axis] = m.Draw(0, 3);
    return m.Op(op, {repeated, m.Data(shape), repeated}, {{"axis", axis}});
  });
  AddCases(cases, {"DepthToSpace"}, [](ModelBuilder& m, Id op) {
    return m.Op(op, {m.Data({2, 8, m.Draw(1, 3), 2})}, {{"blocksize", 2}, {"mode", m.OneOf({"DCR", "CRD"})}});
  });
  AddCases(cases, {"SpaceToDepth"},
           [](ModelBuilder& m, Id op) { return m.Op(op, {m.Data({2, m.Draw(1, 3), 4, 6})}, {{"blocksize", 2}}); });
  AddCases(cases, {"Pad"}, [](ModelBuilder& m, Id op) {
    const Name x = m.Data(m.DrawList(3, 4, 5));
    if (m.Draw(0, 3) == 0) {
      m.SetOpset(10);
      return m.Op(op, {x}, {{"pads", m.DrawList(6, 0, 2)}, {"value", 0.5}});
    }
    return m.Op(op, {x, m.Ints(m.DrawList(4, -1, 2)), m.MaybeData({}), m.Ints({-1, m.Draw(0, 1)})},
                {{"mode", m.OneOf({"constant", "constant", "reflect", "edge", "wrap"})}});
  });
  AddCases(cases, {"Trilu"}, [](ModelBuilder& m, Id op) {
    return m.Op(op, {m.Data(m.DrawShape(2)), m.Int(m.Draw(-2, 2))}, {{"upper", m.Coin()}});
  });
}

void AddIndexingCases(Cases& cases) {
  AddCases(cases, {"Gather"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1, 3);
    const int64_t axis = m.Draw(0, std::ssize(shape) - 1);
    return m.Op(op, {m.Data(shape), m.RandomInts(m.DrawShape(0, 2), -shape[axis], shape[axis] - 1)}, {{"axis", axis}});
  });
  AddCases(cases, {"GatherElements", "Scatter", "ScatterElements"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1, 3);
    const int64_t axis = m.Draw(0, std::ssize(shape) - 1);
    Shape picked = shape;
    for (int64_t& dim : picked) dim = m.Draw(1, dim);
    NameList inputs = {m.Data(shape), m.RandomInts(picked, -shape[axis], shape[axis] - 1)};
    Settings settings = {{"axis", axis}};
    if (op != "GatherElements") inputs.push_back(m.Data(picked));
    if (op == "ScatterElements") settings.emplace_back("reduction", m.OneOf({"none", "add", "mul", "max", "min"}));
    if (op == "Scatter") m.SetOpset(10);
    return m.Op(op, inputs, settings);
  });
  AddCases(cases, {"GatherND"}, [](ModelBuilder& m, Id op) {
    return m.Op(op, {m.Data({2, 3, 4, 2}), m.RandomInts({2, m.Draw(1, 4), m.Draw(1, 3)}, -2, 1)},
                {{"batch_dims", m.Coin()}});
  });
  AddCases(cases, {"ScatterND"}, [](ModelBuilder& m, Id op) {
    const int64_t length = m.Draw(1, 2);
    return m.Op(op,
                {m.Data({3, 2, 3}), m.RandomInts({2, 2, length}, -2, 1),
                 m.Data(length == 1 ? Shape{2, 2, 2, 3} : Shape{2, 2, 3})},
                {{"reduction", m.OneOf({"none", "add", "mul", "max", "min"})}});
  });
  AddCases(cases, {"Compress"}, [](ModelBuilder& m, Id op) {
    return m.Op(op, {m.Data({4, 3}), m.RandomInts({3}, 0, 1, DataType::kBool)},
                m.Coin() ? Settings{{"axis", m.Draw(-2, 1)}} : Settings{});
  });
  AddCases(cases, {"OneHot"}, [](ModelBuilder& m, Id op) {
    return m.Op(op, {m.RandomInts({2, 3}, -5, 5), m.Int(4), m.Data({2})}, {{"axis", m.Draw(-3, 2)}});
  });
  AddCases(cases, {"ReverseSequence"}, [](ModelBuilder& m, Id op) {
    const int64_t time = m.Draw(0, 1);
    return m.Op(op, {m.Data({3, 4, 2}), m.RandomInts({4 - time}, 1, 3)},
                {{"time_axis", time}, {"batch_axis", 1 - time}});
  });
}

void AddSamplingCases(Cases& cases) {
  AddCases(cases, {"Resize"}, [](ModelBuilder& m, Id op) {
    const Name x = m.Data({m.Draw(1, 2), m.Draw(1, 3), m.Draw(2, 6), m.Draw(2, 6)});
    const std::string mode = m.OneOf({"nearest", "linear", "cubic"});
    const std::string coordinates = m.OneOf({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                             "align_corners", "asymmetric", "tf_crop_and_resize"});
    const bool antialias = mode != "nearest" && m.Coin();
    const Settings settings = {{"mode", mode.c_str()},
                               {"coordinate_transformation_mode", coordinates.c_str()},
                               {"nearest_mode", m.OneOf({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})},
                               {"antialias", antialias},
                               {"exclude_outside", (antialias || mode == "cubic") && m.Coin()},
                               {"axes", Shape{2, 3}}};
    const Name region = m.Floats({0.1F, -0.23F, 0.8F, 1.13F});
    if (m.Coin() || coordinates == "align_corners")
      return m.Op(op, {x, region, "", m.Ints(m.DrawList(2, 1, 8))}, settings);
    return m.Op(op, {x, region, m.Floats({0.6F, 1.7F})}, settings);
  });
  AddCases(cases, {"Resize", "Upsample"}, [](ModelBuilder& m, Id op) {
    m.SetOpset(op == "Resize" ? 10 : 9);
    return m.Op(op, {m.Data({1, 2, 3, 4}), m.Floats({1, 1, op == "Resize" ? 0.7F : 2, 1.5F})},
                {{"mode", m.OneOf({"nearest", "linear"})}});
  });
  AddCases(cases, {"GridSample"}, [](ModelBuilder& m, Id op) {
    return m.Op(op, {m.Data({2, m.Draw(1, 3), 3, 4}), m.Data({2, 2, 3, 2}, -1.5, 1.5)},
                {{"mode", m.OneOf({"nearest", "linear", "cubic"})},
                 {"padding_mode", m.OneOf({"zeros", "border", "reflection"})},
                 {"align_corners", m.Coin()}});
  });
}

}  // namespace

void AddMovementCases(Cases& cases) {
  AddViewCases(cases);
  AddIndexingCases(cases);
  AddSamplingCases(cases);
}

}  // namespace ontrain::lowering
