// Runs Leptonica's common operations on a colour picture, its grey version and a binary page.
#include "allheaders.h"
#include "common/inputs.h"

enum { WIDTH = 640, HEIGHT = 480 };
static unsigned char pixels[WIDTH * HEIGHT * 3];

static void consume(PIX *result) {
  if (!result)
    exit(1);
  pixSetPadBits(result, 0);
  checksum_bytes(pixGetData(result), 4 * pixGetWpl(result) * pixGetHeight(result));
  pixDestroy(&result);
}

static void transform(PIX *image) {
  float affine[] = {0.9f, 0.1f, 3, -0.1f, 1.1f, 5};
  float projective[] = {0.9f, 0.1f, 3, -0.1f, 1.1f, 5, 1e-4f, 2e-4f};
  consume(pixScale(image, 1.3f, 1.3f));
  consume(pixScaleAreaMap(image, 0.6f, 0.6f));
  consume(pixScaleSmooth(image, 0.4f, 0.4f));
  consume(pixRotateAM(image, 0.2f, L_BRING_IN_WHITE));
  consume(pixRotate90(image, 1));
  consume(pixAffine(image, affine, L_BRING_IN_WHITE));
  consume(pixProjective(image, projective, L_BRING_IN_WHITE));
  consume(pixBlockconv(image, 3, 3));
  print_checksum("transforms");
}

static void process_colour(PIX *colour) {
  consume(pixConvertRGBToHSV(NULL, colour));
  consume(pixConvertRGBToYUV(NULL, colour));
  consume(pixOctreeColorQuant(colour, 200, 1));
  consume(pixMedianCutQuant(colour, 1));
  consume(pixBackgroundNormSimple(colour, NULL, NULL));
  print_checksum("colour");
}

static void process_grey(PIX *grey) {
  L_KERNEL *kernel = makeGaussianKernel(1, 1, 1, 1);
  PIX *binary;
  consume(pixConvolve(grey, kernel, 8, 1));
  kernelDestroy(&kernel);
  consume(pixCloseGray(grey, 7, 7));
  consume(pixSobelEdgeFilter(grey, L_ALL_EDGES));
  consume(pixMedianFilter(grey, 3, 3));
  consume(pixDitherToBinary(grey));
  consume(pixDitherTo2bpp(grey, 0));
  if (pixSauvolaBinarize(grey, 7, 0.3f, 1, NULL, NULL, NULL, &binary))
    exit(1);
  consume(binary);
  print_checksum("grey");
}

static void process_page(PIX *page) {
  int components;
  float angle, confidence;
  consume(pixCloseBrick(NULL, page, 15, 15));
  consume(pixHolesByFilling(page, 4));
  consume(pixDistanceFunction(page, 8, 8, L_BOUNDARY_BG));
  consume(pixScaleToGray3(page));
  if (pixCountConnComp(page, 8, &components) || pixFindSkew(page, &angle, &confidence))
    exit(1);
  checksum_u64(components);
  checksum_double(angle);
  print_checksum("page");
}

int main(void) {
  fill_image(pixels, WIDTH, HEIGHT, 3);
  PIX *colour = pixCreate(WIDTH, HEIGHT, 32);
  for (int i = 0; i < WIDTH * HEIGHT; i++)
    composeRGBPixel(pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2], pixGetData(colour) + i);
  for (int round = 0; round < 4; round++) {
    PIX *grey = pixConvertRGBToLuminance(colour);
    PIX *page = pixScaleGray2xLIThresh(grey, 80 + 10 * round);
    transform(colour);
    transform(grey);
    process_colour(colour);
    process_grey(grey);
    process_page(page);
    consume(page);
    consume(grey);
  }
  consume(colour);
  print_checksum("sources");
  return 0;
}
