#pragma once

#include <string>
#include <vector>

// Our matrix tile beside XNNPACK's, on one block that stays in the cache.
namespace ontrain::bench {

inline constexpr int kTileRows = 60;
inline constexpr int kTileColumns = 96;
inline constexpr int kTileDepth = 256;
inline constexpr double kTileFlops = 2.0 * kTileRows * kTileColumns * kTileDepth;

struct Tile {
  std::string name;
  void (*run)();
};
std::vector<Tile> Tiles();

// A loop of multiply-adds that touches no memory.
inline constexpr int kPeakRounds = 10'000;
inline constexpr int kPeakSums = 12;
inline constexpr double kPeakFlops = 8.0 * kPeakSums * kPeakRounds;
void RunPeak();

}  // namespace ontrain::bench
