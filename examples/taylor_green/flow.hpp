// Incompressible flow in a periodic cube of side 2 pi, by the Fourier pseudo-spectral method.
// Canuto, Hussaini, Quarteroni and Zang, Spectral Methods in Fluid Dynamics (1988), section 7.2.
#pragma once

#include <weft/pencil.hpp>

class Flow {
 public:
  /// The Taylor-Green vortex on n^3 points.
  Flow(MPI_Comm communicator, int n, double viscosity);

  /// By adaptive steps, which all ranks agree on.
  void advance(double time);

  /// The mean of |u|^2 / 2.
  double energy();

  /// The rate at which the energy falls: the viscosity times the mean square of the vorticity.
  double dissipation();

  /// The magnitude of the vorticity on the plane y = 0, whole on rank 0 alone.
  weft::Array vorticity_slice();

 private:
  weft::Array curl(const weft::Array& spectrum) const;
  void to_space(const weft::Array& spectrum, weft::pencil::PencilArray& field);
  double mean_square(const weft::Array& spectrum);
  weft::Array rate(const weft::Array& spectrum);

  MPI_Comm communicator_;
  double viscosity_;
  weft::pencil::Plan plan_;  // of vector fields: the component is a batch axis
  weft::pencil::PencilArray velocity_, vorticity_, transformed_;
  weft::Array k_, k_squared_, resolved_;
  weft::Array state_;  // this rank's block of the velocity's spectrum
};
