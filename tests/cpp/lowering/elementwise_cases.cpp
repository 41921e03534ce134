#include "cases.h"

namespace ontrain::lowering {
namespace {

Name ExactGelu(ModelBuilder& m, const Name& x) {
  const Name cumulative = m.Op("Add", {m.Op("Erf", {m.Op("Div", {x, m.Float(1.4142135)})}), m.Float(1)});
  return m.Op("Mul", {m.Op("Mul", {x, cumulative}), m.Float(0.5)});
}

Name TanhGelu(ModelBuilder& m, const Name& x) {
  const Name cubic = m.Op("Add", {x, m.Op("Mul", {m.Op("Pow", {x, m.Float(3)}), m.Float(0.044715)})});
  const Name cumulative = m.Op("Add", {m.Op("Tanh", {m.Op("Mul", {cubic, m.Float(0.79788456)})}), m.Float(1)});
  return m.Op("Mul", {m.Op("Mul", {x, m.Float(0.5)}), cumulative});
}

void AddUnaryCases(Cases& cases) {
  const auto on_range = [&](const NameList& ops, double low, double high) {
    AddCases(cases, ops, [=](ModelBuilder& m, Id op) { return m.Op(op, {m.Data(m.DrawShape(), low, high)}); });
  };
  on_range({"Abs", "Asinh", "Atan", "Ceil", "Cos", "Erf", "Floor", "HardSwish", "Identity", "Mish", "Neg", "Relu",
            "Round", "Sigmoid", "Sign", "Sin", "Softplus", "Softsign", "Tanh"},
           -4, 4);
  on_range({"Acos", "Asin", "Atanh", "Cosh", "Exp", "Sinh", "Tan"}, -0.9, 0.9);
  on_range({"Log", "Reciprocal", "Sqrt"}, 0.3, 3);
  on_range({"Acosh"}, 1.2, 3);
  const auto with_numbers = [&](const NameList& ops, const std::vector<const char*>& names) {
    AddCases(cases, ops, [=](ModelBuilder& m, Id op) {
      Settings settings;
      for (const char* name : names) {
        if (m.Coin()) settings.emplace_back(name, m.Real(0.2, 1.5));
      }
      return m.Op(op, {m.Data(m.DrawShape(), -3, 3)}, settings);
    });
  };
  with_numbers({"Celu", "Elu", "LeakyRelu", "ThresholdedRelu"}, {"alpha"});
  with_numbers({"HardSigmoid"}, {"alpha", "beta"});
  with_numbers({"Selu"}, {"alpha", "gamma"});
  with_numbers({"Shrink"}, {"bias", "lambd"});
  AddCases(cases, {"Cast"},
           [](ModelBuilder& m, Id op) { return m.Op(op, {m.Data(m.DrawShape())}, {{"to", m.Coin() ? 1 : 11}}); });
  AddCases(cases, {"CastLike"}, [](ModelBuilder& m, Id op) { return m.Op(op, {m.Data(m.DrawShape()), m.Float(0)}); });
  AddCases(cases, {"Clip"}, [](ModelBuilder& m, Id op) {
    const Name x = m.Data(m.DrawShape());
    if (m.Draw(0, 2) == 0) {
      m.SetOpset(9);
      return m.Op(op, {x}, {{"min", -0.5}, {"max", 0.3}});
    }
    return m.Op(op, {x, m.Coin() ? m.Data({}, -0.6, -0.1) : m.Float(-0.4), m.Coin() ? m.Data({}, 0.1, 0.6) : ""});
  });
  AddCases(cases, {"Dropout"}, [](ModelBuilder& m, Id op) {
    const Name x = m.Data(m.DrawShape());
    if (m.Coin()) return m.Op(op, {x, m.Float(0.3)});
    m.SetOpset(10);
    return m.Op(op, {x}, {{"ratio", 0.4}});
  });
}

void AddFusedActivationCases(Cases& cases) {
  AddCases(cases, {"Gelu", "com.microsoft.Gelu"}, [](ModelBuilder& m, Id op) {
    const Name x = m.Data(m.DrawShape(), -3, 3);
    if (op != "Gelu" || m.Coin()) return Built(m.Op(op, {x}), ExactGelu(m, x));
    return Built(m.Op(op, {x}, {{"approximate", "tanh"}}), TanhGelu(m, x));
  });
  AddCases(cases, {"com.microsoft.BiasGelu", "com.microsoft.FastGelu"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1);
    const NameList inputs = {m.Data(shape, -3, 3), m.Data({shape.back()})};
    return Built(m.Op(op, inputs), (op.ends_with("BiasGelu") ? ExactGelu : TanhGelu)(m, m.Op("Add", inputs)));
  });
  AddCases(cases, {"Swish", "com.microsoft.QuickGelu"}, [](ModelBuilder& m, Id op) {
    const Name x = m.Data(m.DrawShape(), -3, 3);
    const double alpha = m.Coin() ? 1 : m.Real(0.5, 2);
    return Built(m.Op(op, {x}, {{"alpha", alpha}}),
                 m.Op("Mul", {x, m.Op("Sigmoid", {m.Op("Mul", {x, m.Float(alpha)})})}));
  });
  AddCases(cases, {"ExportedGelu"},
           [](ModelBuilder& m, Id) { return (m.Coin() ? ExactGelu : TanhGelu)(m, m.Data(m.DrawShape(), -3, 3)); });
  AddCases(cases, {"ExportedSilu"}, [](ModelBuilder& m, Id) {
    const Name x = m.Data(m.DrawShape(), -3, 3);
    return m.Op("Mul", {x, m.Op("Sigmoid", {x})});
  });
  AddCases(cases, {"Softmax", "LogSoftmax"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1);
    const Name x = m.Data(shape, -3, 3);
    const int64_t axis = m.DrawAxis(shape);
    const bool legacy = m.Coin();
    m.SetOpset(legacy ? 11 : 13);
    Shape axes = {axis};
    while (legacy && axes.back() != -1 && axes.back() + 1 != std::ssize(shape)) axes.push_back(axes.back() + 1);
    const Name logarithm = m.Op("Sub", {x, m.Op("Log", {m.Op("ReduceL1", {m.Op("Exp", {x})}, {{"axes", axes}})})});
    return Built(m.Op(op, {x}, {{"axis", axis}}), op == "Softmax" ? m.Op("Exp", {logarithm}) : logarithm);
  });
}

void AddBroadcastingCases(Cases& cases) {
  AddCases(cases, {"Add", "Div", "Mul", "Pow", "Sub"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape();
    return m.Op(op, {m.Data(m.DrawBroadcast(shape), 0.5, 1.5), m.Data(m.DrawBroadcast(shape), 0.5, 1.5)});
  });
  AddCases(cases, {"Pow"}, [](ModelBuilder& m, Id op) {
    return m.Op(op, {m.Data(m.DrawShape(), -1.3, -0.7),
                     m.Coin() ? m.Int(m.Draw(-2, 4)) : m.Float(static_cast<double>(m.Draw(-2, 4)))});
  });
  AddCases(cases, {"Mod"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape();
    return m.Op(op, {m.Data(shape, -3, 3), m.Data(m.DrawBroadcast(shape), 0.7, 1.5)}, {{"fmod", 1}});
  });
  AddCases(cases, {"Max", "Mean", "Min", "Sum"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape();
    NameList inputs(static_cast<size_t>(m.Draw(1, 4)));
    for (Name& input : inputs) input = m.Data(m.DrawBroadcast(shape));
    return m.Op(op, inputs);
  });
  AddCases(cases, {"PRelu"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape();
    return m.Op(op, {m.Data(shape), m.Data(m.DrawBroadcast(shape))});
  });
  AddCases(cases, {"Where"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape();
    return m.Op(op, {m.RandomInts(m.DrawBroadcast(shape), 0, 1, DataType::kBool), m.Data(m.DrawBroadcast(shape)),
                     m.Data(m.DrawBroadcast(shape))});
  });
}

void AddReductionCases(Cases& cases) {
  AddCases(cases,
           {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin",
            "ReduceProd", "ReduceSum", "ReduceSumSquare"},
           [](ModelBuilder& m, Id op) {
             const Shape shape = m.DrawShape(1);
             Shape axes = m.DrawPermutation(std::ssize(shape));
             axes.resize(static_cast<size_t>(m.Draw(0, std::ssize(shape))));
             const bool positive = op == "ReduceLogSum" || op == "ReduceProd";
             const Name x = positive ? m.Data(shape, 0.7, 1.3) : m.Data(shape, -0.5, 0.5);
             return m.Op(op, {x, m.Ints(axes)}, {{"keepdims", m.Coin()}, {"noop_with_empty_axes", m.Coin()}});
           });
  AddCases(cases, {"CumSum"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1);
    return m.Op(op, {m.Data(shape), m.Int(m.DrawAxis(shape))}, {{"exclusive", m.Coin()}, {"reverse", m.Coin()}});
  });
  AddCases(cases, {"TopK"}, [](ModelBuilder& m, Id op) {
    const Shape shape = m.DrawShape(1);
    const int64_t axis = m.Draw(0, std::ssize(shape) - 1);
    return m.Node(op, {m.Data(shape, -3, 3), m.Ints({m.Draw(1, shape[axis])})}, {{"axis", axis}, {"largest", m.Coin()}},
                  2);
  });
}

}  // namespace

void AddElementwiseCases(Cases& cases) {
  AddUnaryCases(cases);
  AddFusedActivationCases(cases);
  AddBroadcastingCases(cases);
  AddReductionCases(cases);
}

}  // namespace ontrain::lowering
