# Read glmnet's arguments as JSON, and write its answer as JSON. family_references.py runs this.
suppressMessages(library(glmnet))
with_log_link <- function(variance, deviance) {
  quasi(link = "log", variance = list(
    name = "own", varfun = variance, validmu = function(mu) all(mu > 0),
    dev.resids = function(y, mu, wt) 2 * wt * deviance(y, mu),
    initialize = expression({ n <- rep.int(1, nobs); mustart <- y + 0.1 * (y == 0) })
  ))
}
tweedie <- function(p) {
  with_log_link(function(mu) mu^p,
                function(y, mu) y^(2 - p) / ((1 - p) * (2 - p)) - y * mu^(1 - p) / (1 - p) + mu^(2 - p) / (2 - p))
}
negative_binomial <- function(theta) {
  with_log_link(function(mu) mu + mu^2 / theta,
                function(y, mu) y * log(pmax(y, 1) / mu) - (y + theta) * log((y + theta) / (mu + theta)))
}
given <- jsonlite::fromJSON(file("stdin"))
option <- given$option
given$family <- switch(given$family, gamma = Gamma("log"), tweedie = tweedie(option),
                       negative_binomial = negative_binomial(option), given$family)
given$option <- NULL
given$control <- list(thresh = 1e-20, maxit = 1e6, epsnr = 1e-15, mxitnr = 1000)
fit <- do.call(glmnet, given)
mean <- predict(fit, given$x[1:5, ], newoffset = if (is.matrix(given$offset)) given$offset[1:5, ] else given$offset[1:5],
                type = "response")
cat(jsonlite::toJSON(list(mean = unname(mean), deviance_ratio = fit$dev.ratio), digits = I(9)))
