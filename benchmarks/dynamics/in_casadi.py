"""The models of quadrotor.tdl, arm.tdl and rod.tdl in CasADi's scalar expressions."""

from collections.abc import Callable
from typing import Any

import casadi as ca
from casadi import DM, MX, SX, cos, cross, sin, tan, vertcat


def runge_kutta(rates: Callable[[Any, Any], Any], x: Any, u: Any, dt: float) -> Any:
    k1 = rates(x, u)
    k2 = rates(x + dt / 2 * k1, u)
    k3 = rates(x + dt / 2 * k2, u)
    k4 = rates(x + dt * k3, u)
    return x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def quadrotor(x: Any, u: Any) -> Any:
    mass, inertia, arm = 1.0, DM([0.01, 0.012, 0.02]), 0.2
    phi, theta, psi, v, w = x[3], x[4], x[5], x[6:9], x[9:12]
    up = vertcat(
        cos(psi) * sin(theta) * cos(phi) + sin(psi) * sin(phi),
        sin(psi) * sin(theta) * cos(phi) - cos(psi) * sin(phi),
        cos(theta) * cos(phi),
    )
    euler = ca.blockcat(
        [
            [1, sin(phi) * tan(theta), cos(phi) * tan(theta)],
            [0, cos(phi), -sin(phi)],
            [0, sin(phi) / cos(theta), cos(phi) / cos(theta)],
        ]
    )
    torque = vertcat(arm * (u[1] - u[3]), arm * (u[2] - u[0]), 0.02 * (u[0] - u[1] + u[2] - u[3]))
    acceleration = up * ca.sum1(u) / mass - DM([0, 0, 9.81])
    return vertcat(v, euler @ w, acceleration, (torque - cross(w, inertia * w)) / inertia)


def rotation(link: int, q: Any) -> Any:
    twist = 1.5 - 3 * (link % 2)
    about_x = DM([[1, 0, 0], [0, cos(twist), -sin(twist)], [0, sin(twist), cos(twist)]])
    return about_x @ ca.blockcat([[cos(q), -sin(q), 0], [sin(q), cos(q), 0], [0, 0, 1]])


def rnea(q: Any, v: Any, a: Any) -> Any:
    offsets = [DM([0.05, 0.02 * k, 0.2]) for k in range(7)]
    com, inertia, z = DM([0.01, 0.02, 0.1]), DM([0.02, 0.03, 0.01]), DM([0, 0, 1])
    w, dw, acc = 0 * z, 0 * z, 9.81 * z
    force, moment = [], []
    for i in range(7):
        r = rotation(i, q[i]).T
        acc = r @ (acc + cross(dw, offsets[i]) + cross(w, cross(w, offsets[i])))
        dw = r @ dw + cross(r @ w, z * v[i]) + z * a[i]
        w = r @ w + z * v[i]
        force.append((3 - 0.3 * i) * (acc + cross(dw, com) + cross(w, cross(w, com))))
        moment.append(inertia * dw + cross(w, inertia * w) + cross(com, force[i]))
    for i in range(6, 0, -1):
        r = rotation(i, q[i])
        f = r @ force[i]
        force[i - 1] += f
        moment[i - 1] += r @ moment[i] + cross(offsets[i], f)
    return vertcat(*(each[2] for each in moment))


def arm(x: Any, u: Any) -> Any:
    q, v, a = x[:7], x[7:], SX.sym("a", 7)
    mass = ca.substitute(ca.jacobian(rnea(q, v, a), a), a, SX.zeros(7))
    return vertcat(v, ca.solve(mass, u - rnea(q, v, SX.zeros(7))))


# Each model's rates, the sizes of its state and its input, and its time step.
MODELS = {"quadrotor": (quadrotor, 12, 4, 0.05), "arm": (arm, 14, 7, 0.01)}


def linearise_by_stages(model: str) -> Any:
    """Carries the derivatives by `(x, u)` beside the state, through four calls of one function."""
    rates, states, inputs, dt = MODELS[model]
    x, u, partials = SX.sym("x", states), SX.sym("u", inputs), SX.sym("partials", states, states + inputs)
    slope = ca.cse(rates(x, u))
    by_both = ca.jacobian(slope, vertcat(x, u))
    chained = by_both @ vertcat(partials, ca.horzcat(SX(inputs, states), SX.eye(inputs)))
    stage = ca.Function("stage", [ca.horzcat(x, partials), u], [ca.horzcat(slope, chained)], {"cse": True})

    x, u = MX.sym("x", states), MX.sym("u", inputs)
    both = runge_kutta(stage, ca.horzcat(x, ca.densify(DM.eye(states)), DM.zeros(states, inputs)), u, dt)[
        :, 1:
    ]
    return ca.Function("linearise", [x, u], [both[:, :states].T, both[:, states:].T])


def rod(name: str) -> Any:
    x = SX.sym("x", 4000)
    u = vertcat(0, x, 0)
    residual = u[:-2] - 2 * x + u[2:] + 0.1 * ca.exp(x) * (u[2:] - u[:-2])
    return ca.Function(name, [x], [ca.jacobian(residual, x).T], {"cse": True})


def function(model: str, name: str) -> Any:
    """The export `name`. Its results are transposed, since CasADi stores by columns."""
    if model == "rod":
        return rod("entries")
    if (model, name) == ("arm", "linearise"):
        return linearise_by_stages(model)  # as one expression it has 420,000 operations, too many for `cc`
    rates, states, inputs, dt = MODELS[model]
    x, u, lam = SX.sym("x", states), SX.sym("u", inputs), SX.sym("lam", states)
    z = vertcat(x, u)
    step = ca.cse(runge_kutta(ca.Function("rates", [x, u], [rates(x, u)]), x, u, dt))
    if name == "step":
        parameters, results = [x, u], [step]
    elif name == "linearise":
        both = ca.jacobian(step, z)
        parameters, results = [x, u], [both[:, :states], both[:, states:]]
    else:
        parameters, results = [x, u, lam], [ca.hessian(ca.dot(lam, step), z)[0]]
    return ca.Function(name, parameters, [ca.densify(each.T) for each in results], {"cse": True})
