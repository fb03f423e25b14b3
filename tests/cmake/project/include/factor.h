#define FACTOR 1234
