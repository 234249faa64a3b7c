# Only the headers are needed: each library is loaded when a file first needs it.
foreach(header turbojpeg.h png.h webp/decode.h libexif/exif-data.h sndfile.h soxr.h)
  string(MAKE_C_IDENTIFIER ${header} name)
  find_path(INGOT_MEDIA_${name} ${header} REQUIRED)
  target_include_directories(ingot SYSTEM PRIVATE ${INGOT_MEDIA_${name}})
endforeach()
