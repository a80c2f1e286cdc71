// Host values of every shape, among them two that can freeze a front end.
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <vector>

struct Point {
  int x, y;
};

class Shape : public Point {
  double area = 2.5;

public:
  Point corners[2] = {{1, 2}, {3, 4}};
};

static float gibibyte[1 << 28];
static int calls;

int count_call() { return ++calls; }

int main() {
  std::string name = "wave \033[31m";
  std::vector<int> squares;
  for (int i = 0; i < 300; i++) squares.push_back(i * i);
  std::map<int, Point> places = {{7, {70, 71}}};
  Shape shape;
  shape.x = 5, shape.y = 6;
  float(&huge)[1 << 28] = gibibyte;
  huge[150] = 1.5f;
  void *ends[3] = {(void *)8, (void *)0x7000000000, (void *)0x7000000000};
  std::vector<int> &garbage = *reinterpret_cast<std::vector<int> *>(ends);
  Point *nowhere = nullptr;
  int total = 1;
  total += 41; // mark: ready
  printf("total %d, square %d, calls %d\n", total, squares[2], calls);
  return 0;
}
