// Converts an image between colour spaces and pixel formats.
#include "common/inputs.h"
#include "lcms2.h"
#include <stdlib.h>

enum { SIDE = 128, PIXELS = SIDE * SIDE };
static unsigned char image[PIXELS * 8], converted[PIXELS * 16];
static float floats[PIXELS * 4];

static void convert(cmsHPROFILE from, int input, cmsHPROFILE to, int output, int flags,
                    int rounds) {
  cmsHTRANSFORM transform = cmsCreateTransform(from, input, to, output, INTENT_PERCEPTUAL, flags);
  if (!transform)
    exit(1);
  while (rounds--)
    cmsDoTransform(transform, T_FLOAT(input) ? (void *)floats : image, converted, PIXELS);
  cmsDeleteTransform(transform);
  checksum_bytes(converted, sizeof converted);
  print_checksum("pixels");
}

int main(void) {
  fill_image(image, SIDE, SIDE, 8);
  for (int i = 0; i < PIXELS * 4; i++)
    floats[i] = image[i] / 255.0f;
  cmsCIExyYTRIPLE primaries = {{0.64, 0.33, 1}, {0.21, 0.71, 1}, {0.15, 0.06, 1}};
  cmsToneCurve *gamma = cmsBuildGamma(NULL, 2.2), *curves[] = {gamma, gamma, gamma, gamma};
  cmsHPROFILE srgb = cmsCreate_sRGBProfile(), lab = cmsCreateLab4Profile(NULL);
  cmsHPROFILE wide = cmsCreateRGBProfile(cmsD50_xyY(), &primaries, curves);
  cmsHPROFILE grey = cmsCreateGrayProfile(cmsD50_xyY(), gamma), xyz = cmsCreateXYZProfile();
  cmsHPROFILE inks = cmsCreateInkLimitingDeviceLink(cmsSigCmykData, 200);
  cmsHPROFILE linear = cmsCreateLinearizationDeviceLink(cmsSigCmykData, curves);

  convert(srgb, TYPE_RGB_8, wide, TYPE_BGR_8, 0, 200);
  convert(srgb, TYPE_RGBA_8, wide, TYPE_ARGB_8, cmsFLAGS_COPY_ALPHA, 100);
  convert(wide, TYPE_RGB_16, lab, TYPE_Lab_16, 0, 80);
  convert(srgb, TYPE_RGB_8_PLANAR, lab, TYPE_Lab_8, 0, 80);
  convert(grey, TYPE_GRAY_8, srgb, TYPE_RGB_16_PLANAR, 0, 80);
  convert(inks, TYPE_CMYK_8, NULL, TYPE_CMYK_16, 0, 40);
  convert(inks, TYPE_CMYK_FLT, NULL, TYPE_CMYK_FLT, 0, 20);
  convert(linear, TYPE_CMYK_16, NULL, TYPE_KYMC_8, 0, 100);
  convert(lab, TYPE_Lab_16, xyz, TYPE_XYZ_FLT, cmsFLAGS_NOOPTIMIZE, 25);
  convert(srgb, TYPE_RGB_FLT, wide, TYPE_RGB_HALF_FLT, 0, 8);
  return 0;
}
