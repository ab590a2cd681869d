// Curves and points on two axes, as an SVG file.
#pragma once

#include <cmath>
#include <fstream>
#include <sstream>
#include <string>
#include <weft/weft.hpp>

class Plot {
 public:
  struct Axis {
    std::string title;
    double first, last, tick;
  };

  Plot(Axis x, Axis y) : x_(std::move(x)), y_(std::move(y)) {
    svg_ << "<svg xmlns='http://www.w3.org/2000/svg' width='890' height='550' font-family='sans-serif' "
            "text-anchor='middle'>\n<rect width='100%' height='100%' fill='white'/>\n"
         << "<path d='M" << left << ' ' << top << 'v' << height << 'h' << width << "' fill='none' stroke='black'/>\n";
    for (int i = 0; x_.first + i * x_.tick <= x_.last; ++i)
      label(across(x_.first + i * x_.tick), top + height + 20, x_.first + i * x_.tick);
    for (int i = 0; y_.first + i * y_.tick <= y_.last; ++i)
      label(left - 25, down(y_.first + i * y_.tick) + 5, y_.first + i * y_.tick);
    label(left + width / 2, top + height + 42, x_.title);
    label(left + width / 2, top, y_.title);
  }

  /// NaN is left out.
  void points(const weft::Array& x, const weft::Array& y, const std::string& colour, double radius = 3) {
    each(x, y, [&](double a, double b) {
      svg_ << "<circle cx='" << a << "' cy='" << b << "' r='" << radius << "' fill='" << colour << "'/>\n";
    });
  }

  void curve(const weft::Array& x, const weft::Array& y, const std::string& colour) {
    svg_ << "<polyline fill='none' stroke='" << colour << "' points='";
    each(x, y, [&](double a, double b) { svg_ << a << ',' << b << ' '; });
    svg_ << "'/>\n";
  }

  void save(const std::string& path) const {
    std::ofstream file(path);
    if (!(file << svg_.str() << "</svg>\n").flush()) throw weft::FileError("cannot write " + path);
  }

 private:
  static constexpr double left = 60, top = 20, width = 800, height = 480;

  double across(double x) const { return left + width * (x - x_.first) / (x_.last - x_.first); }
  double down(double y) const { return top + height * (y_.last - y) / (y_.last - y_.first); }

  void label(double x, double y, const auto& text) {
    svg_ << "<text x='" << x << "' y='" << y << "'>" << text << "</text>\n";
  }

  void each(const weft::Array& x, const weft::Array& y, const auto& draw) const {
    const std::vector<double> xs = x.to_vector<double>(), ys = y.to_vector<double>();
    for (std::size_t i = 0; i < xs.size(); ++i) {
      if (!std::isnan(xs[i] + ys[i])) draw(across(xs[i]), down(ys[i]));
    }
  }

  Axis x_, y_;
  std::ostringstream svg_;
};
