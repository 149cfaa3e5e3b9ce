// The input: Sean Barrett's stb image libraries (public domain), which write a PNG and read it
// back.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_NO_THREAD_LOCALS // the host's linker has no thread-local storage
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

enum { SIDE = 64, BYTES = SIDE * SIDE * 3 };

// Returns how many bytes came back as they were.
int run(void) {
    unsigned char pixels[BYTES];
    int length = 0, width, height, channels, same = 0;
    for (int i = 0; i < BYTES; i++) pixels[i] = (unsigned char)(i * i / 7);
    unsigned char *png = stbi_write_png_to_mem(pixels, 0, SIDE, SIDE, 3, &length);
    unsigned char *back = stbi_load_from_memory(png, length, &width, &height, &channels, 3);
    for (int i = 0; back && i < BYTES; i++) same += back[i] == pixels[i];
    free(png);
    free(back);
    return same;
}
