/* Marks the functions of the C interface, which a program from any compiler may call. */
#ifndef INGOT_C_EXPORT_H
#define INGOT_C_EXPORT_H

#if !defined(_WIN32)
#define INGOT_API __attribute__((visibility("default")))
#elif defined(INGOT_BUILDING)
#define INGOT_API __declspec(dllexport)
#else
#define INGOT_API __declspec(dllimport)
#endif

#endif
