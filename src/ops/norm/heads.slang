// LayerNorm is the rule, and RMSNorm the same with a mean of 0. A kernel's row is one head of a
// tensor's row. `statistics` holds its mean and the reciprocal of its deviation.
__exported import stretch;

struct Heads {
  uint count;
  uint centered;

  uint start(Team team, uint stride) {
    if (count == 1) return team.row * stride;
    return team.row / count * stride + team.row % count * team.width;
  }
}
