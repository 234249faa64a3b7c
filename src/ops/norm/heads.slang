// LayerNorm is the rule, and RMSNorm the same with a mean of 0. A kernel's row is one head of a
// tensor's row. `statistics` holds its mean and the reciprocal of its deviation.
__exported import stretch;

/// Where a head lies in any of the tensors.
struct HeadPlace {
  uint row;
  uint column;

  uint start(uint stride) { return row * stride + column; }
}

struct Heads {
  uint count;
  uint centered;

  HeadPlace place_of(Team team) {
    if (count == 1) return {team.row, 0};
    return {team.row / count, team.row % count * team.width};
  }
}
