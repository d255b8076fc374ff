/* Classifies a set of images with the compiled library, and reports the accuracy. */
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "classifier.h"

static void fail(const char* what, const char* why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(1);
}

/* Reads an IDX file of bytes, gzipped or not: a vector of labels, or 28 x 28 images. */
static uint8_t* read_idx(const char* path, int rank, int64_t* count) {
  gzFile file = gzopen(path, "rb");
  if (!file) fail(path, "cannot open it");
  uint8_t header[16];
  const int header_size = 4 + 4 * rank;
  if (gzread(file, header, header_size) != header_size || header[2] != 8 || header[3] != rank) {
    fail(path, "it is not the IDX file expected");
  }
  *count = 0;
  for (int k = 4; k < 8; ++k) *count = *count * 256 + header[k];
  const size_t size = (size_t)*count * (rank == 3 ? 28 * 28 : 1);
  uint8_t* bytes = malloc(size);
  if (!bytes || gzfread(bytes, 1, size, file) != size) fail(path, "cannot read all of it");
  gzclose(file);
  return bytes;
}

int main(int argc, char** argv) {
  if (argc != 3) fail("usage", "classify IMAGES LABELS");
  int64_t count, label_count;
  uint8_t* images = read_idx(argv[1], 3, &count);
  uint8_t* labels = read_idx(argv[2], 1, &label_count);
  if (label_count != count) fail(argv[2], "it does not have a label for each image");

  int64_t* classes = malloc((size_t)count * sizeof *classes);
  if (classifier_classify(count, images, classes) != 0) fail("classify", classifier_last_error());

  int64_t correct = 0;
  for (int64_t k = 0; k < count; ++k) correct += classes[k] == labels[k];
  printf("C program: test accuracy %g\n", (double)correct / (double)count);
  free(classes);
  free(labels);
  free(images);
  return 0;
}
